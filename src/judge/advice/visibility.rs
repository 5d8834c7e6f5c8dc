//! The variables that give a job exactly some GPUs.

use itertools::Itertools;
use std::collections::BTreeMap;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";

/// `ids` are of one vendor, and numbered under `environment`. The line takes the place of the last mask that the runtime
/// applied, and repeats whatever else the numbers depend on.
pub fn line(ids: &[String], environment: &BTreeMap<String, String>) -> String {
    let value = |name: &str| environment.get(name).filter(|value| !value.is_empty());
    let (mask, context) = if ids.iter().all(|id| id.starts_with("cuda:")) {
        (CUDA, Some("CUDA_DEVICE_ORDER"))
    } else {
        // HIP applies the first of these two that is set, to what ROCR's has left.
        let inner = ["HIP_VISIBLE_DEVICES", CUDA].into_iter().find(|name| value(name).is_some());
        (inner.unwrap_or(ROCR), inner.and(Some(ROCR)))
    };
    let outer_name = |id: &String| {
        let index = id.split_once(':').map_or(&**id, |(_, index)| index);
        let masked = value(mask).zip(index.parse().ok()).and_then(|(mask, index)| mask.split(',').nth(index));
        masked.unwrap_or(index).trim().to_owned()
    };
    let repeated = context.and_then(|name| Some((name, value(name)?.clone())));
    let assignments = repeated.into_iter().chain([(mask, ids.iter().map(outer_name).join(","))]);
    assignments.map(|(name, value)| format!("{name}={}", shell_words::quote(&value))).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line_for(ids: &str, environment: &[(&str, &str)]) -> String {
        let ids: Vec<_> = ids.split(' ').map(String::from).collect();
        line(&ids, &environment.iter().map(|&(name, value)| (name.into(), value.into())).collect())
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
