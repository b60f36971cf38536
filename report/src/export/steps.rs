//! A winner's steps, as the commands that an application enqueues.

use farm_data::{Image, Sampler};
use farm_spec::launch::{
    Action, Argument, Command, Data, Expansion, Memory, Operation, Passed, Script, Sequence, Step,
    Term,
};
use serde_json::{Value, json};

/// A launch's global size, local size and offset, as they were written.
pub fn formulas(script: &Script, step: &Step) -> [Vec<String>; 3] {
    let Action::Launch(launch) = &step.action else { return Default::default() };
    [&launch.global, &launch.local, &launch.offset].map(|terms| script.texts(terms))
}

/// A line for each step that runs, with its sizes the first time that it does.
pub fn outline(script: &Script, expansion: &Expansion) -> Vec<String> {
    let line = |step: &Step| {
        let operations = expansion.operations.iter();
        let mut own = operations.filter(|operation| operation.step.index == step.label.index);
        let mut line = step.label.at(&[])?;
        if let Command::Launch(launch) = &own.next()?.command {
            line += &format!(": global {:?}, local {:?}", launch.global, launch.local);
        }
        let again = Some(own.count()).filter(|more| *more > 0);
        line.extend(again.map(|more| format!(", the first of {} times", more + 1)));
        Some(line + if step.timed { "" } else { " (not timed)" })
    };
    let lines = script.all_steps().into_iter().filter_map(line);
    lines.chain(["every command is in the .json file beside this one".into()]).collect()
}

/// Memory has the names that it starts with. `sources` are the programs' files.
pub fn describe(whole: &Sequence, expansion: &Expansion, data: &Data, sources: &[&str]) -> Value {
    let Sequence { script, values, .. } = whole;
    let steps = script.all_steps();
    let variables = &script.names[values.len()..];
    let command = |operation: &Operation| {
        let step = steps[operation.step.index];
        let name = |index| data.memory(index).name;
        let mut entry = match (&operation.command, &step.action) {
            (Command::Launch(launch), action) => {
                let taken =
                    if let Action::Launch(written) = action { &written.args[..] } else { &[] };
                let args = launch.args.iter().zip(taken);
                let args = args.map(|(arg, at)| argument(arg, &script.args[*at], data));
                // One that reads a counter or a variable means nothing outside its loop.
                let [global_formulas, local_formulas, _] = formulas(script, step).map(|all| {
                    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
                    let mut words = all.iter().flat_map(|text| text.split(is_gap));
                    let varies = words.any(|word| variables.iter().any(|name| name == word));
                    (!varies).then(|| all.clone())
                });
                json!({
                    "kernel": launch.kernel,
                    "source": sources[launch.program],
                    "global": launch.global,
                    "local": (!launch.local.is_empty()).then_some(&launch.local),
                    "offset": (!launch.offset.is_empty()).then_some(&launch.offset),
                    "global_formulas": global_formulas,
                    "local_formulas": local_formulas,
                    "args": args.collect::<Vec<_>>(),
                })
            }
            (Command::Fill { to, bytes, pattern }, _) => json!({
                "fill": name(to.memory),
                "value": number(data.memory(to.memory).scalar().map_or("0".into(), |element| element.show(pattern))),
                "offset_bytes": to.offset,
                "bytes": bytes,
            }),
            (Command::Copy { from, to, bytes }, _) => json!({
                "copy": name(from.memory),
                "offset_bytes": from.offset,
                "to": name(to.memory),
                "to_offset_bytes": to.offset,
                "bytes": bytes,
            }),
        };
        entry["step"] = json!(operation.step.number);
        entry["timed"] = json!(operation.timed);
        entry["iteration"] = json!(operation.iteration);
        entry
    };
    let buffer = |(index, memory): (usize, Memory)| {
        let is_output = data.buffers.get(index).is_some_and(|buffer| buffer.output);
        let mut entry = json!({
            "name": memory.name,
            "bytes": memory.bytes,
            "type": memory.scalar().map_or("struct".into(), |scalar| scalar.to_string()),
            "output_ends_in": is_output.then(|| &data.buffers[expansion.holders[index]].name),
        });
        if let Some(Image { size, layers, order, normalized }) = memory.image {
            entry["image"] = json!({ "size": size, "layers": layers, "order": order.to_string(), "normalized": normalized });
        }
        if let Some(record) = memory.record {
            entry["layout"] = json!(record);
        }
        if memory.buffer != index {
            (entry["of"], entry["offset_bytes"]) =
                (json!(data.buffers[memory.buffer].name), json!(memory.offset));
        }
        entry
    };
    json!({
        "buffers": data.memories().enumerate().map(buffer).collect::<Vec<_>>(),
        "commands": expansion.operations.iter().map(command).collect::<Vec<_>>(),
    })
}

fn argument(argument: &Argument, (name, passed): &(String, Passed<Term>), data: &Data) -> Value {
    match argument {
        Argument::Buffer(index) => json!({ "memory": data.memory(*index).name }),
        Argument::Null => json!({ "memory": null }),
        Argument::Local(bytes) => json!({ "name": name, "local_bytes": bytes }),
        Argument::Sampler(Sampler { normalized, addressing, filter }) => {
            let sampler = json!({ "normalized": normalized, "addressing": addressing.to_string(), "filter": filter.to_string() });
            json!({ "name": name, "sampler": sampler })
        }
        Argument::Scalar(bytes) => {
            let parts = if let Passed::Value { parts, .. } = passed { &parts[..] } else { &[] };
            let values = parts.iter().map(|member| {
                number(member.element.show(&bytes[member.offset..][..member.element.size()]))
            });
            match &values.collect::<Vec<_>>()[..] {
                [only] => json!({ "name": name, "type": parts[0].element, "value": only }),
                all => {
                    let (types, offsets): (Vec<_>, Vec<_>) =
                        parts.iter().map(|member| (member.element, member.offset)).unzip();
                    json!({ "name": name, "type": types, "offset_bytes": offsets, "bytes": bytes.len(), "value": all })
                }
            }
        }
    }
}

/// NaN and the infinities stay text.
fn number(text: String) -> Value {
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}
