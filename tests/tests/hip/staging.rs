//! One pinned buffer that serves many copies.

use rocm_safe::hip::Transfer;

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
