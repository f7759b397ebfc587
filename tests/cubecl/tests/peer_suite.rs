//! CubeCL's exported tests, unmodified, on CubeCL's own HIP runtime.

mod tests {
    use half::f16;

    type TestRuntime = cubecl_hip::HipRuntime;

    cubecl_std::testgen!();
    cubecl_core::testgen_all!(f32: [f16, f32], i32: [i16, i32], u32: [u16, u32]);
}
