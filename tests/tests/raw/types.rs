//! The raw types: how they print, and those that C++ takes by value where we declare C structs.

use std::ptr::null_mut;

use half::f16;
use rocrand_sys::{rocrand_rng_type, rocrand_status, uint4};

use crate::OK;

const DONE: Result<rocrand_status, rocrand_sys::MissingSymbol> =
    Ok(rocrand_status::ROCRAND_STATUS_SUCCESS);

#[test]
#[ignore = "needs ROCM_SIM_WITH=rocrand"]
fn rocrand_gets_a_half_and_a_uint4_whole() {
    // SAFETY: the pointers are valid, and each buffer has room for what is written to it.
    harness::on("mi210x2").with("rocrand").run(|| unsafe {
        let (hip, rand) = (hip_sys::load().unwrap(), rocrand_sys::load().unwrap());
        let (mut generator, mut memory, mut values) = (null_mut(), null_mut(), [f16::ZERO; 4]);
        let philox = rocrand_rng_type::ROCRAND_RNG_PSEUDO_PHILOX4_32_10;
        let [mean, deviation] = [100.0, 0.25].map(|value| rocrand_sys::half {
            bits: f16::from_f32(value).to_bits(),
        });
        assert_eq!(hip.hipMalloc(&mut memory, 8), OK);
        assert_eq!(rand.rocrand_create_generator(&mut generator, philox), DONE);
        let status =
            rand.rocrand_generate_normal_half(generator, memory.cast(), 4, mean, deviation);
        assert_eq!(status, DONE);
        assert_eq!(hip.hipMemcpyDtoH(values.as_mut_ptr().cast(), memory, 8), OK);
        let is_near = |value: &f16| (value.to_f32() - 100.0).abs() < 2.0;
        assert!(values.iter().all(is_near), "{values:?}");

        // On the host, since a simulated GPU takes minutes to seed this kind.
        let lfsr113 = rocrand_rng_type::ROCRAND_RNG_PSEUDO_LFSR113;
        let created = rand.rocrand_create_generator_host_blocking(&mut generator, lfsr113);
        if crate::hip_major() < 6 {
            assert!(created.is_err(), "rocRAND 5.7 has no such generator");
            return;
        }
        assert_eq!(created, DONE);
        let ([x, y, z, w], mut value) = ([0x1234_5678, 0x2345_6789, 0x3456_789a, 0x4567_89ab], 0);
        let seed = uint4 { x, y, z, w };
        assert_eq!(rand.rocrand_set_seed_uint4(generator, seed), DONE);
        assert_eq!(rand.rocrand_generate(generator, &mut value, 1), DONE);
        // One step of L'Ecuyer's LFSR113.
        let step =
            |z: u32, q, s, k: u32| ((z & u32::MAX << (32 - k)) << s) ^ (((z << q) ^ z) >> (k - s));
        let parts = [
            (x, 6, 18, 31),
            (y, 2, 2, 29),
            (z, 13, 7, 28),
            (w, 3, 13, 25),
        ];
        let first = parts.map(|(z, q, s, k)| step(z, q, s, k));
        assert_eq!(value, first.into_iter().fold(0, |a, b| a ^ b));
    });
}

#[test]
fn a_struct_shows_its_fields_and_a_union_its_name() {
    let size = hip_sys::dim3 { x: 1, y: 2, z: 3 };
    assert_eq!(format!("{size:?}"), "dim3 { x: 1, y: 2, z: 3 }");
    let scalar = rocblas_sys::rocblas_union_u { i: 1 };
    assert_eq!(format!("{scalar:?}"), "rocblas_union_u { .. }");
}
