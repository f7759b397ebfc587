//! A user's own node, and failing sensors, as AMD's libraries see them.

use rocm_safe::{hip, smi};
use rocm_sim::Sensor;

const NODE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sim/node.toml");

#[test]
fn smi_sees_the_boards_links_and_sensors() {
    harness::on(NODE).run(|| {
        let gpus = smi::devices().unwrap();
        let ids: Vec<_> = gpus.iter().map(|gpu| gpu.device_id().unwrap()).collect();
        assert_eq!(ids, [0x740f, 0x740f, 0x744c, 0x744c]);
        assert_eq!(
            gpus[0].xgmi_hive_id().unwrap(),
            gpus[1].xgmi_hive_id().unwrap()
        );
        let junction = gpus[1].temperature(smi::TemperatureSensor::Junction);
        assert_eq!(junction.unwrap().celsius(), 99.0);
        assert!(gpus[0].power().is_ok() && gpus[1].power().is_err());
        assert!(gpus[0].voltage().is_ok() && gpus[1].voltage().is_err());
        assert_eq!(gpus[3].fan_rpm().unwrap(), rocm_safe::units::Rpm::new(2500));

        // Version 1.3 of the table: the junction's temperature, and the load.
        let table = std::fs::read("/sys/class/drm/renderD129/device/gpu_metrics").unwrap();
        assert_eq!((table[6], table[16]), (99, 100));
        let link = "/sys/class/kfd/kfd/topology/nodes/3/io_links/0/properties";
        assert!(
            std::fs::read_to_string(link)
                .unwrap()
                .ends_with("flags 13\n")
        );
    });
}

#[test]
fn hip_runs_out_of_the_memory_that_the_file_gives() {
    harness::on(NODE).run(|| {
        assert_eq!(hip::devices().unwrap().len(), 4);
        let stream = hip::Device::new(2).unwrap().default_stream();
        assert!(stream.alloc_zeroed::<u8>(5 << 30).is_err());
        let ones = stream.upload(&[1u8; 8]).unwrap();
        assert_eq!(stream.download(&ones).unwrap(), [1; 8]);
    });
}

#[test]
fn a_sensor_fails_until_its_failure_is_dropped() {
    harness::on("mixed").run(|| {
        let gpus = smi::devices().unwrap();
        // The MI250X and the MI300A keep their power in different files.
        for index in 0..2 {
            let before = gpus[index].power().unwrap();
            let failure = rocm_sim::fail_sensor(index, Sensor::Power, libc::EIO).unwrap();
            assert!(gpus[index].power().is_err() && gpus[2].power().is_ok());
            drop(failure);
            assert_eq!(gpus[index].power().unwrap(), before);
        }
        let error = |gpu, errno| {
            let failure = rocm_sim::fail_sensor(gpu, Sensor::FanRpm, errno);
            failure.unwrap_err().to_string()
        };
        assert_eq!(error(0, libc::EIO), "GPU 0 has no sensor `fan_rpm`");
        assert_eq!(error(4, libc::EIO), "the node has no GPU 4");
        assert_eq!(error(2, 0), "0 is not an errno");
    });
}
