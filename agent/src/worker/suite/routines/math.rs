//! Runs a math function on inputs that the host then judges.

use farm_spec::suite::accuracy::{Accuracy, SAMPLES};

use crate::worker::errors::wrong;
use crate::worker::suite::host::{Host, Outcome, bind};
use crate::worker::suite::profile::is_embedded;
use crate::worker::support::lacks;

pub fn accuracy(host: &Host, accuracy: &Accuracy) -> Outcome {
    if is_embedded(host.session)? {
        return Err(lacks("the full profile, whose error bounds these are"));
    }
    let Accuracy { function, element, .. } = accuracy;
    let mut program = host.program.clone();
    let call = format!("{function}({})", if accuracy.y.is_some() { "x, y" } else { "x" });
    program.defines.insert("REAL".into(), element.to_string().as_str().into());
    program.defines.insert("CALL".into(), call.as_str().into());
    let kernel = Host { program: &program, ..*host }.kernel("evaluate")?;

    let upload = |bytes: &[u8]| {
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|w| u32::from_le_bytes(*w)).collect();
        host.buffer(&words)
    };
    let queue = host.queue()?;
    let inputs = accuracy.inputs();
    let (x, y) = (upload(&inputs[0])?, upload(&inputs[1])?);
    let out = upload(&element.poison().repeat(SAMPLES))?;
    bind(&kernel, &[&x, &y, &out])?;
    queue.launch(&kernel, &[SAMPLES], &[])?;
    let words = queue.read(&out, inputs[0].len() / 4, &[])?;
    let results: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    accuracy.judge(&inputs, &results).map_err(wrong)
}
