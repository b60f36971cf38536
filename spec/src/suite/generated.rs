//! A generated kernel as a launch, and as a test.

use farm_data::{Buffer, Element, Fill, Tolerance};
use farm_model::{ArgumentKind, Digest, GeneratedArgument, GeneratedTest};

use super::{Action, TestCase};
use crate::launch::{Argument, Call, Commands, Data, Launch, Program, Source};

pub fn element_of(argument: &GeneratedArgument) -> Element {
    argument.element.parse().unwrap_or(Element::Uchar)
}

/// Its source is a blob that no store has.
pub fn program(source: &str, options: &str) -> Program {
    Program {
        source: Source::Blob(Digest::of(source)),
        defines: Default::default(),
        options: options.into(),
        constants: None,
        units: None,
    }
}

pub fn launch(test: &GeneratedTest) -> Launch {
    let mut buffers = Vec::new();
    let argument = |own: &GeneratedArgument| match own.kind {
        ArgumentKind::Scalar => Argument::Scalar(own.contents.clone()),
        ArgumentKind::Local => Argument::Local(own.contents.len()),
        ArgumentKind::Buffer => {
            buffers.push(buffer(own));
            Argument::Buffer(buffers.len() - 1)
        }
    };
    let sizes = |sizes: &[u64]| sizes.iter().map(|size| *size as usize).collect();
    let call = Call {
        program: program(&test.source, &test.options),
        kernel: test.kernel.clone(),
        global: sizes(&test.global),
        local: sizes(&test.local),
        offset: sizes(&test.offset),
        args: test.arguments.iter().map(argument).collect(),
    };
    Launch { commands: Commands::Call(call), data: Data { buffers, ..Data::default() } }
}

fn buffer(argument: &GeneratedArgument) -> Buffer {
    let element = element_of(argument);
    let length = argument.contents.len() / element.size();
    Buffer {
        output: argument.expected.is_some(),
        expected: argument.expected.clone().map(Fill::Listed),
        tolerance: Some(Tolerance::default()),
        ..Buffer::new(&argument.name, element, length, Fill::Listed(argument.contents.clone()))
    }
}

pub fn test_case(test: &GeneratedTest) -> TestCase {
    TestCase {
        action: Action::Launch { launch: launch(test).into(), differential: false },
        requires: test.requires.iter().filter_map(|text| text.parse().ok()).collect(),
        stdout: Vec::new(),
        inline: [(Digest::of(&test.source), test.source.clone().into_bytes())].into(),
        sanitize: false,
    }
}
