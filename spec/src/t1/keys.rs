//! The keys that a T1 file may have. Any other is a slip, which would silently lose its setting.

use serde_json::Value;

/// For each kind of object, by the key that holds it: the keys of T1's schema 1.0.0, and after them
/// those that Kernel Tuner and its benchmarks add. What other keys hold is not looked into.
const KNOWN: [(&str, &str); 14] = [
    ("", "General ConfigurationSpace Search Budget KernelSpecification $schema BenchmarkConfig"),
    ("General", "FormatVersion LoggingLevel TimeUnit OutputFile OutputFormat BenchmarkName"),
    ("ConfigurationSpace", "TuningParameters Conditions"),
    ("TuningParameters", "Name Type Values Default"),
    ("Conditions", "Parameters Expression"),
    ("Search", "Name Attributes"),
    ("Attributes", "Name Value"),
    ("Budget", "Type BudgetValue"),
    (
        "KernelSpecification",
        "Device Language CompilerOptions Profiling KernelName KernelFile GlobalSizeType SharedMemory \
         SimulationInput GlobalSize LocalSize Arguments ReferenceArguments \
         ProblemSize GridDivX GridDivY GridDivZ BenchmarkName Stream Misc",
    ),
    ("Device", "PlatformId DeviceId Name"),
    ("GlobalSize", "X Y Z"),
    ("LocalSize", "X Y Z"),
    (
        "Arguments",
        "Name Type Size TypeSize FillType FillValue DataSource RandomSeed AccessType MemoryType \
         Output MemType",
    ),
    (
        "ReferenceArguments",
        "Name TargetName FillType FillValue DataSource RandomSeed ValidationMethod ValidationThreshold",
    ),
];

/// `holder` is the key that holds `value`, and is empty for the whole file.
pub fn check(value: &Value, holder: &str) -> Result<(), String> {
    let Some((_, known)) = KNOWN.iter().find(|(name, _)| *name == holder) else { return Ok(()) };
    let objects = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for (key, inner) in objects.iter().filter_map(Value::as_object).flatten() {
        if !known.split(' ').any(|own| own == key) {
            let place =
                if holder.is_empty() { "at the top".into() } else { format!("in {holder}") };
            let known = known.replace(' ', ", ");
            return Err(format!("unknown key `{key}` {place} (there are {known})"));
        }
        check(inner, key)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misspelt_key_is_named_at_every_level() {
        let right = json!({
            "General": { "TimeUnit": "Seconds" },
            "ConfigurationSpace": {
                "TuningParameters": [{ "Default": 1 }],
                "Conditions": [{ "Expression": "1" }],
            },
            "Search": { "Attributes": [{ "Value": { "anything": 1 } }] },
            "Budget": [{ "BudgetValue": 1 }],
            "KernelSpecification": {
                "Device": { "DeviceId": 0 },
                "GlobalSize": { "Y": "1" },
                "LocalSize": { "Z": "1" },
                "Arguments": [{}, { "RandomSeed": 1 }],
                "ReferenceArguments": [{ "ValidationThreshold": 1 }],
            },
        });
        assert_eq!(check(&right, ""), Ok(()));
        let keys = "Search TimeUnit Conditions Default Expression Attributes Value BudgetValue Device \
                    DeviceId Y Z RandomSeed ValidationThreshold";
        for key in keys.split(' ') {
            let wrong = right.to_string().replace(&format!("\"{key}\""), &format!("\"{key}x\""));
            let refusal = check(&wrong.parse().unwrap(), "").unwrap_err();
            assert!(refusal.starts_with(&format!("unknown key `{key}x`")), "{refusal}");
        }
    }
}
