use rocm_safe::error::Reason;
use rocm_safe::hsa::{self, Access, Agent, AgentKind, LinkKind, MemoryPool, PoolFlags, Segment};
use rocm_safe::{Error, ResultExt};

use crate::set_property;

static_assertions::assert_impl_all!(Agent: Send, Sync, Clone, Eq);

fn main_pool(agent: &Agent) -> MemoryPool {
    let mut pools = agent.memory_pools().unwrap().into_iter();
    pools
        .find(|pool| pool.flags() == PoolFlags::COARSE_GRAINED)
        .unwrap()
}

#[test]
fn any_machine_has_a_cpu_and_then_gpus() {
    harness::any_gpu().run(|| {
        let agents = hsa::agents().unwrap();
        assert_eq!(agents[0].kind(), AgentKind::Cpu);
        assert_eq!(agents, hsa::agents().unwrap());
        for gpu in hsa::gpus().unwrap() {
            assert!(agents.contains(&gpu));
            assert_eq!(gpu.target().unwrap().processor(), gpu.name());
            assert!([32, 64].contains(&gpu.wave_size().unwrap()));
            let pools = gpu.memory_pools().unwrap();
            let lds = pools.iter().find(|pool| pool.segment() == Segment::Group);
            assert_eq!(lds.unwrap().allocation_granule_bytes(), None);
        }
    });
}

#[test]
fn each_gpu_of_a_mixed_machine_keeps_its_own_facts() {
    harness::on("mixed").run(|| {
        let facts = |gpu: &Agent| {
            let (address, wave) = (gpu.pci_address().unwrap(), gpu.wave_size().unwrap());
            let (units, bytes) = (gpu.compute_units(), main_pool(gpu).size_bytes());
            format!("{} {address} {wave} {units} {bytes}", gpu.name())
        };
        assert_eq!(
            hsa::gpus().unwrap().iter().map(facts).collect::<Vec<_>>(),
            [
                "gfx90a 0000:11:00.0 64 110 68702699520",
                "gfx942 0000:31:00.0 64 228 137438953472",
                "gfx906 0000:51:00.0 64 60 17163091968",
                "gfx1100 0000:71:00.0 32 96 25753026560",
            ]
        );
    });
}

#[test]
fn a_cpu_gives_no_zeros_for_what_only_a_gpu_has() {
    harness::any_gpu().run(|| {
        let cpu = &hsa::agents().unwrap()[0];
        for error in [
            cpu.wave_size().unwrap_err(),
            cpu.limits().unwrap_err(),
            cpu.pci_address().unwrap_err(),
            cpu.uuid().unwrap_err(),
            cpu.target().unwrap_err(),
            cpu.is_integrated().unwrap_err(),
        ] {
            assert!(
                matches!(&error, Error::NotSupported(e) if e.reason() == Reason::Device),
                "{error}"
            );
        }
        assert_eq!(cpu.isas().unwrap(), []);
    });
}

#[test]
fn links_and_access_follow_the_hives() {
    harness::on("twohives").run(|| {
        let agents = hsa::agents().unwrap();
        let [cpu, first, peer, stranger, _] = &agents[..] else {
            panic!("{agents:?}");
        };
        let xgmi = first.link_to(peer).unwrap().unwrap();
        assert_eq!((xgmi.kind(), xgmi.distance()), (LinkKind::Xgmi, 15));
        assert_eq!(
            xgmi.max_bandwidth().unwrap().bytes_per_second(),
            150_000_000_000
        );
        let pcie = first.link_to(cpu).unwrap().unwrap();
        assert_eq!((pcie.kind(), pcie.distance()), (LinkKind::Pcie, 20));
        assert!(pcie.has_atomics());
        assert_eq!(first.link_to(first).unwrap(), None);
        assert_eq!(first.link_to(stranger).unwrap(), None);

        let memory = main_pool(first);
        let access = [first, peer, stranger].map(|agent| memory.access(agent).unwrap());
        assert_eq!(
            access,
            [Access::ByDefault, Access::OnRequest, Access::Never]
        );
    });
}

#[test]
fn an_odd_gpu_does_not_break_the_list() {
    let node = harness::on("mixed").edit(|root| {
        set_property(root, 1, "unique_id", 0);
        set_property(root, 3, "caches_count", 0);
        set_property(root, 3, "domain", 0x1_0002);
    });
    node.run(|| {
        let gpus = hsa::gpus().unwrap();
        assert_eq!(gpus[0].uuid().supported().unwrap(), None);
        assert_eq!(gpus[1].uuid().unwrap(), "GPU-9a2b3c4d5e6f7001");
        assert_eq!(gpus[2].caches().unwrap(), []);
        assert_eq!(gpus[2].pci_address().unwrap().to_string(), "10002:51:00.0");
    });
}

#[test]
fn an_integrated_gpu_can_be_told_apart() {
    let node = harness::on("mixed").edit(|root| set_property(root, 4, "device_id", 0x15bf));
    node.run(|| {
        let gpus = hsa::gpus().unwrap();
        let integrated = [2, 3].map(|index| gpus[index].is_integrated().supported().unwrap());
        // ROCm 6.1 answers "no" for both, which must not be passed on.
        let expected = match harness::tree().name() {
            "trixie" => [None, None],
            _ => [Some(false), Some(true)],
        };
        assert_eq!(integrated, expected);
        let through_hip = [2, 3].map(|ordinal| {
            let device = rocm_safe::hip::Device::new(ordinal).unwrap();
            device
                .properties()
                .unwrap()
                .is_integrated()
                .supported()
                .unwrap()
        });
        assert_eq!(through_hip, expected);
    });
}
