//! The runtime's version.

use super::query::query;
use super::start::start;
use super::status::unknown_attribute;
use crate::Result;
use crate::runtime::call::call;

/// The version of AMD's extensions that the runtime implements.
///
/// This is not the version of ROCm: 6.3 gives 1.6.
///
/// ```no_run
/// assert_eq!(rocm_safe::hsa::extension_version()?.major(), 1);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// Those of [`agents`](crate::hsa::agents), or [`NotSupported`](crate::Error::NotSupported) from a runtime that does not say.
#[doc(alias = "hsa_system_get_info")]
pub fn extension_version() -> Result<crate::Version> {
    use hsa_sys::hsa_system_info_t as Info;
    let hsa = start()?;
    let part = |attribute| {
        // SAFETY: both attributes are a `u16`.
        query(|value| unsafe { call!(hsa.hsa_system_get_info(attribute, value)) })
            .map_err(|error| unknown_attribute(error, "the extension version"))
    };
    let major: u16 = part(Info::HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR)?;
    let minor = part(Info::HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR)?;
    Ok(crate::Version::new(major.into(), minor.into(), 0))
}
