//! One pinned buffer that serves many copies.

use std::sync::mpsc;

use rocm_safe::hip::{DeviceBuffer, PinnedBuffer, Transfer};

use crate::support::*;

#[test]
fn ranges_are_copied_in_order_and_a_refusal_keeps_the_buffer() {
    simulated().run(|| {
        let (nothing, [first, second]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let [far] = streams(gpu(1));
        let (source, mut relayed) = (first.upload(&[7u16, 8]).unwrap(), second.alloc(3).unwrap());
        let mut transfer = Transfer::from(gpu(0).register(vec![1u16, 2, 3, 4]).unwrap());
        assert!(transfer.is_complete().unwrap());

        let hold = stall(&first, &nothing);
        not_blocked("a copy of a range", || {
            let it = &mut transfer;
            first.start_copy_range_to_host(&source, it, 2..).unwrap();
            refused(
                second.start_copy_range_to_device(it, 2..5, &mut relayed),
                "not within 4",
            );
            refused(
                second.start_copy_range_to_device(it, .., &mut relayed),
                "has 4 elements",
            );
            refused(
                far.start_copy_range_to_host(&source, it, ..2),
                "is on GPU 0",
            );
            // It reads what the held copy has yet to write.
            second
                .start_copy_range_to_device(it, 1.., &mut relayed)
                .unwrap();
        });
        let pinned = blocked_by([hold], || pollster::block_on(transfer)).unwrap();
        assert_eq!(pinned[..], [1, 2, 7, 8]);
        assert_eq!(second.download(&relayed).unwrap(), [2, 7, 8]);
    });
}

#[test]
fn a_call_that_takes_a_value_and_fails_gives_it_back() {
    simulated().run(|| {
        let ([stream], [far]) = (streams(gpu(0)), streams(gpu(1)));
        let (mut short, elsewhere) = (stream.alloc(1).unwrap(), far.alloc(2).unwrap());
        let pinned = gpu(0).register(vec![1u16, 2]).unwrap();
        let mut error = stream.start_copy_to_device(pinned, &mut short).unwrap_err();
        assert!(error.clone().take_value::<PinnedBuffer<u16>>().is_none());
        assert!(error.take_value::<Vec<u16>>().is_none());
        let pinned: PinnedBuffer<u16> = error.take_value().unwrap();
        let mut error = stream.start_copy_to_host(&elsewhere, pinned).unwrap_err();
        let pinned: PinnedBuffer<u16> = error.take_value().unwrap();

        // HIP cannot be called in a callback, so both calls fail there.
        let (device, (sender, receiver)) = (gpu(0), mpsc::channel());
        let fail = move || (device.register(vec![3u16]).map(drop), pinned.into_vec());
        stream
            .add_callback(move || sender.send(fail()).unwrap())
            .unwrap();
        let (registered, unpinned) = receiver.recv().unwrap();
        assert_eq!(registered.unwrap_err().take_value(), Some(vec![3u16]));
        let pinned: PinnedBuffer<u16> = unpinned.unwrap_err().take_value().unwrap();
        assert_eq!(pinned.into_vec().unwrap(), [1, 2]);

        let pooled = gpu(0).create_pool().unwrap().alloc_zeroed::<u8>(&stream, 1);
        let mut error = pooled.unwrap().into_raw().unwrap_err();
        let pooled: DeviceBuffer<u8> = error.take_value().unwrap();
        assert_eq!(stream.download(&pooled).unwrap(), [0]);
    });
}
