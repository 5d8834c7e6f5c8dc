//! The two NVML calls that nvml-wrapper does not expose: fields of one NVLink, and the fabric's state.

use crate::model::{FabricState, NvlinkDomain};
use nvml_wrapper::Device;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::struct_wrappers::device::FieldValueSample;
use nvml_wrapper_sys::bindings::{self as sys, nvmlFieldValue_t, nvmlGpuFabricInfo_t};

const SUCCESS: sys::nvmlReturn_t = sys::nvmlReturn_enum_NVML_SUCCESS;

/// The whole number in a field. `link` matters only to the fields of one link.
pub fn field(gpu: &Device, id: u32, link: u32) -> Option<u64> {
    let call = gpu.nvml().lib().nvmlDeviceGetFieldValues.as_ref().ok()?;
    // SAFETY: all zeros is a valid request, the handle is live, and the call fills exactly one value.
    let (code, value) = unsafe {
        let mut value = nvmlFieldValue_t { fieldId: id, scopeId: link, ..std::mem::zeroed() };
        (call(gpu.handle(), 1, &raw mut value), value)
    };
    match FieldValueSample::try_from(value).ok().filter(|_| code == SUCCESS)?.value.ok()? {
        SampleValue::U32(number) => Some(number.into()),
        SampleValue::U64(number) => Some(number),
        SampleValue::I64(number) => number.try_into().ok(),
        SampleValue::F64(_) => None,
    }
}

fn fabric_info(gpu: &Device) -> Option<(sys::nvmlReturn_t, nvmlGpuFabricInfo_t)> {
    let call = gpu.nvml().lib().nvmlDeviceGetGpuFabricInfo.as_ref().ok()?;
    // SAFETY: all zeros is a valid value, and the handle is live.
    unsafe {
        let mut info: nvmlGpuFabricInfo_t = std::mem::zeroed();
        Some((call(gpu.handle(), &raw mut info), info))
    }
}

/// A fabric that ends within its node has a cluster UUID of zeros.
pub fn nvlink_domain(gpu: &Device) -> Option<NvlinkDomain> {
    let (_, info) = fabric_info(gpu).filter(|_| fabric_state(gpu) == Some(FabricState::Ready))?;
    let uuid = u128::from_be_bytes(info.clusterUuid);
    (uuid != 0).then(|| NvlinkDomain { cluster_uuid: format!("{uuid:032x}"), clique_id: info.cliqueId })
}

pub fn fabric_state(gpu: &Device) -> Option<FabricState> {
    let (code, info) = fabric_info(gpu)?;
    match (code, u32::from(info.state)) {
        (sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED, _) => Some(FabricState::Unused),
        (SUCCESS, sys::NVML_GPU_FABRIC_STATE_NOT_SUPPORTED) => Some(FabricState::Unused),
        (SUCCESS, sys::NVML_GPU_FABRIC_STATE_NOT_STARTED) => Some(FabricState::NotStarted),
        (SUCCESS, sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS) => Some(FabricState::InProgress),
        (SUCCESS, sys::NVML_GPU_FABRIC_STATE_COMPLETED) if info.status == SUCCESS => Some(FabricState::Ready),
        (SUCCESS, sys::NVML_GPU_FABRIC_STATE_COMPLETED) => Some(FabricState::Failed),
        _ => None,
    }
}
