//! What a finished command printed.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Result lines by one parameter's value, which must not repeat.
#[track_caller]
pub fn by_parameter(results: &[Value], name: &str) -> BTreeMap<i64, Value> {
    let key = |result: &Value| result["parameters"][name].as_i64().unwrap();
    let keyed: BTreeMap<_, _> =
        results.iter().map(|result| (key(result), result.clone())).collect();
    assert_eq!(keyed.len(), results.len(), "a configuration has two results");
    keyed
}

/// The statuses, in the order of the parameter's values.
pub fn statuses(results: &BTreeMap<i64, Value>) -> Vec<&str> {
    results.values().map(|result| result["status"].as_str().unwrap()).collect()
}
