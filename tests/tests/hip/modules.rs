//! Loading code, its functions and its globals.

use rocm_safe::Error;
use rocm_safe::hip::{self, FunctionAttribute, LaunchConfig};

use crate::support::*;

#[test]
fn a_bad_image_never_reaches_hip() {
    simulated().run(|| {
        let image = std::fs::read(image_file(gpu(0))).unwrap();
        let cuts = (0..image.len())
            .step_by(97)
            .map(|len| image[..len].to_vec());
        for bad in cuts.chain([b"junk".repeat(100), image[..image.len() - 1].to_vec()]) {
            let error = gpu(0).load_module(&bad).unwrap_err();
            assert!(matches!(error, Error::InvalidImage(_)), "{error:?}");
            assert_eq!(error.status(), None);
        }
        let other = hip::compile("", &"gfx906".parse().unwrap());
        let error = gpu(0).load_module(other.unwrap()).unwrap_err();
        assert!(matches!(error, Error::InvalidImage(_)), "{error:?}");
        assert!(error.to_string().contains("gfx906"), "{error}");

        let error = gpu(0).load_module_file("no/such.hsaco").unwrap_err();
        assert!(matches!(error, Error::Io(_)) && error.to_string().contains("no/such.hsaco"));
        assert_eq!(error.io_kind(), Some(std::io::ErrorKind::NotFound));
    });
}

#[test]
fn a_function_outlives_its_module_and_its_image() {
    harness::any_gpu().run(|| {
        let mut image = std::fs::read(image_file(gpu(0))).unwrap();
        let module = gpu(0).load_module(&image).unwrap();
        image.fill(0xff);
        refused(module.function("stor"), "store");
        refused(module.function("store\0"), "no kernel");
        let function = module.function("store").unwrap();
        drop((module, image));

        let [stream] = streams(gpu(0));
        let mut out = stream.alloc_zeroed(3).unwrap();
        store(&function, &stream, out.view_mut(), 9);
        assert_eq!(stream.download(&out).unwrap(), [9; 3]);
    });
}

#[test]
fn unloading_waits_for_a_kernel_in_flight() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let hold = stall(&stream, &nothing);
        blocked_by([hold], || drop(nothing));
        stream.synchronize().unwrap();
    });
}

#[test]
fn globals_are_read_and_written() {
    harness::any_gpu().run(|| {
        let (module, [stream]) = (module(gpu(0)), streams(gpu(0)));
        let counter = module.global::<u32>(&stream, "counter").unwrap();
        let mut factor = module.global::<f32>(&stream, "factor").unwrap();
        assert_eq!(stream.download(&counter).unwrap(), [5, 6]);
        stream.copy_to_device(&[2.5], &mut factor).unwrap();

        let mut out = stream.alloc_zeroed::<f32>(1).unwrap();
        let count = module.function("count").unwrap();
        // SAFETY: the kernel writes one `float`.
        unsafe { count.launch(&stream, LaunchConfig::new(1, 1), (&mut out,)) }.unwrap();
        refused(module.global::<u32>(&stream, "countr"), "counter");
        refused(module.global::<[u8; 3]>(&stream, "counter"), "8 bytes");
        refused(module.global::<()>(&stream, "counter"), "8 bytes");
        drop((module, count, factor));
        assert_eq!(stream.download(&counter).unwrap(), [11, 6]);
        assert_eq!(stream.download(&out).unwrap(), [2.5]);
    });
}

#[test]
fn function_attributes_match_the_source() {
    harness::any_gpu().run(|| {
        let shared = kernel(gpu(0), "shared");
        let read = |attribute| shared.attribute(attribute).unwrap();
        assert_eq!(read(FunctionAttribute::MaxBlockSize), 128);
        assert_eq!(read(FunctionAttribute::StaticSharedBytes), 1024);
        assert_eq!(read(FunctionAttribute::PrivateBytes), 0);
        let all = gpu(0).properties().unwrap().max_shared_bytes() as i32;
        assert_eq!(read(FunctionAttribute::MaxDynamicSharedBytes), all - 1024);
        assert_eq!(
            read(FunctionAttribute::Vgprs) as u32,
            shared.kernel().vgprs()
        );
    });
}

#[test]
fn a_global_is_copied_to_and_from_another_gpu() {
    simulated().run(|| {
        let ([near], [far]) = (streams(gpu(0)), streams(gpu(1)));
        let mut counter = module(gpu(0)).global::<u32>(&near, "counter").unwrap();
        let mut twin = module(gpu(1)).global::<u32>(&far, "counter").unwrap();
        let mut buffer = far.alloc_zeroed::<u32>(2).unwrap();
        for (value, stream) in [(1, &near), (2, &far)] {
            near.copy_to_device(&[5, 6], &mut counter).unwrap();
            stream.copy(&counter, &mut buffer).unwrap();
            assert_eq!(far.download(&buffer).unwrap(), [5, 6]);
            far.fill(&mut buffer, value).unwrap();
            let first = rocm_safe::hip::Rectangle::new(1, 1);
            stream.copy_2d(&buffer, &mut counter, first).unwrap();
            stream.copy(&counter, &mut twin).unwrap();
            assert_eq!(far.download(&twin).unwrap(), [value, 6]);
        }
    });
}

#[test]
fn buffers_of_one_global_are_ordered_with_each_other() {
    simulated().run(|| {
        let (module, [busy, other]) = (module(gpu(0)), streams(gpu(0)));
        let nothing = module.function("nothing").unwrap();
        let mut first = module.global::<u32>(&busy, "counter").unwrap();
        let mut second = module.clone().global::<u32>(&other, "counter").unwrap();

        let hold = stall(&busy, &nothing);
        busy.fill(&mut first, 1).unwrap();
        assert_eq!(
            blocked_by([hold], || other.download(&second).unwrap()),
            [1, 1]
        );

        let hold = stall(&busy, &nothing);
        busy.fill(&mut first, 2).unwrap();
        other.fill(&mut second, 3).unwrap();
        blocked_by([hold], || other.synchronize().unwrap());
        assert_eq!(busy.download(&first).unwrap(), [3, 3]);
        refused(busy.copy(&first, &mut second), "overlap");
        drop(second);

        // In a capture's closure, a drop does not wait for the buffer's work.
        let hold = stall(&busy, &nothing);
        busy.fill(&mut first, 4).unwrap();
        let record = |_: &_| {
            drop(first);
            Ok::<_, Error>(())
        };
        let _graph = other.capture(record).unwrap();
        let third = module.global::<u32>(&other, "counter").unwrap();
        assert_eq!(
            blocked_by([hold], || other.download(&third).unwrap()),
            [4, 4]
        );
    });
}
