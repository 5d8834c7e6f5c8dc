//! The variables that give a job exactly some GPUs.

use crate::model::{DeviceId, Endpoint, Vendor};
use itertools::Itertools;
use std::collections::BTreeMap;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";

/// `gpus` are of one vendor, and numbered under `environment`. The result replaces the last mask that the runtime
/// applied, and repeats whatever else the numbers depend on.
pub fn variables(gpus: &[Endpoint], environment: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let value = |name: &str| environment.get(name).filter(|value| !value.is_empty());
    let (mask, context) = if gpus.iter().all(|gpu| gpu.vendor() == Some(Vendor::Cuda)) {
        (CUDA, Some("CUDA_DEVICE_ORDER"))
    } else {
        // HIP applies the first of these two that is set, to what ROCR's has left.
        let inner = ["HIP_VISIBLE_DEVICES", CUDA].into_iter().find(|name| value(name).is_some());
        (inner.unwrap_or(ROCR), inner.and(Some(ROCR)))
    };
    let outer_name = |DeviceId { index, .. }| {
        let masked = value(mask).and_then(|mask| mask.split(',').nth(index as usize));
        masked.map_or(index.to_string(), |name| name.trim().into())
    };
    let repeated = context.and_then(|name| Some((name, value(name)?.clone())));
    let assignments =
        repeated.into_iter().chain([(mask, gpus.iter().filter_map(Endpoint::id).map(outer_name).join(","))]);
    assignments.map(|(name, value)| (name.into(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BestSet, Facts, Finding, Severity};

    fn line_for(ids: &str, environment: &[(&str, &str)]) -> String {
        let ids: Vec<_> = ids.split(' ').map(Endpoint::from).collect();
        let variables =
            variables(&ids, &environment.iter().map(|&(name, value)| (name.into(), value.into())).collect());
        let best = Some(BestSet { sets_measured: 1, slowest_ratio: None, route: None, variables });
        Finding::new(Severity::Note, Facts::BestGpus { size: 2, best }).wording().advice.unwrap()
    }

    #[test]
    fn numbers_are_taken_back_through_the_mask_that_is_set() {
        assert_eq!(line_for("cuda:0 cuda:2", &[]), "CUDA_VISIBLE_DEVICES=0,2");
        let masked = [(CUDA, "7,5,GPU-ab"), ("CUDA_DEVICE_ORDER", "PCI_BUS_ID")];
        assert_eq!(line_for("cuda:0 cuda:2", &masked), "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=7,GPU-ab");
    }

    #[test]
    fn amd_s_two_masks_are_not_made_to_clash() {
        assert_eq!(line_for("hip:1 hip:2", &[]), "ROCR_VISIBLE_DEVICES=1,2");
        assert_eq!(line_for("hip:1 hip:2", &[(ROCR, "4,5,6")]), "ROCR_VISIBLE_DEVICES=5,6");
        let both = [(ROCR, "4,5,6,7"), ("HIP_VISIBLE_DEVICES", "3,2,0")];
        assert_eq!(line_for("hip:1 hip:2", &both), "ROCR_VISIBLE_DEVICES=4,5,6,7 HIP_VISIBLE_DEVICES=2,0");
    }

    #[test]
    fn a_variable_s_value_stays_text() {
        assert_eq!(line_for("cuda:0 cuda:1", &[(CUDA, "0,1;id")]), "CUDA_VISIBLE_DEVICES='0,1;id'");
    }
}
