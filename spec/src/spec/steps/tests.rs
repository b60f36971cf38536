use std::io;
use std::path::Path;

use farm_expr::Bindings;

use crate::fixtures::device;
use crate::launch::{Argument, Command, Commands, Launch};
use crate::spec::bundle::{Files, gather};
use crate::spec::{CannotRun, Spec};

const LOOP: &str = r#"source = "k.cl"
parameters = { ROUNDS = [2, 3] }
args = [
    { name = "a", type = "int", size = 8, fill = "random", output = true },
    { name = "b", type = "int", size = 8 },
    { name = "round", type = "int", value = "t" },
]
[[steps]]
repeat = "ROUNDS"
index = "t"
steps = [
    { kernel = "k", global = [8], args = ["a", "b", "round"] },
    { swap = ["a", "b"] },
]
"#;

struct Folder;

impl Files for Folder {
    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        let header = "{'descr': '<i4', 'fortran_order': False, 'shape': (4, 2), }\n";
        match path.to_str() {
            Some("k.cl") => Ok(b"kernel void k(global int *a, global int *b, int round) {}".into()),
            Some("4x2.npy" | "answer.bin") => Ok([
                b"\x93NUMPY\x01\x00",
                &[header.len() as u8, 0][..],
                header.as_bytes(),
                &[0; 32],
            ]
            .concat()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn check(text: &str) -> Result<Spec, CannotRun> {
    let bundle = gather(Path::new("s.toml"), text.into(), &Folder)?.bundle;
    let spec = Spec::compile(&bundle, &device(), &[], None)?;
    spec.validate(&spec.problem, &spec.space(&spec.problem))?;
    Ok(spec)
}

fn launch(text: &str, rounds: i64) -> Launch {
    let (spec, parameters) =
        (check(text).unwrap(), Bindings::from([("ROUNDS".into(), rounds.into())]));
    spec.launch(&spec.problem, &parameters, &parameters).unwrap()
}

#[test]
fn swaps_and_counters_reach_the_launches_after_a_trip_through_json() {
    let sent = serde_json::to_string(&launch(LOOP, 3)).unwrap();
    let Launch { commands, data } = serde_json::from_str(&sent).unwrap();
    let expansion = commands.expand(&data).unwrap();
    assert_eq!(expansion.holders, [1, 0]);
    let Command::Launch(second) = &expansion.operations[1].command else { panic!("it launches") };
    assert_eq!(
        second.args,
        [Argument::Buffer(1), Argument::Buffer(0), Argument::Scalar(vec![1, 0, 0, 0])]
    );
    assert_eq!(expansion.operations[2].place().unwrap(), "step 1.1 (k), iteration t=2");
}

#[test]
fn lease_does_not_grow_with_its_rounds() {
    let [few, many] =
        [1000, 9999].map(|rounds| serde_json::to_vec(&launch(LOOP, rounds)).unwrap().len());
    assert!(few == many && many < 2000, "{few} {many}");
}

#[test]
fn tuned_scratch_space_leaves_one_reference_for_all() {
    let text = LOOP.replace(
        "    { name = \"round\"",
        "{ name = 'c', type = 'int', size = 'ROUNDS' },\n{ name = \"round\"",
    ) + "[reference]\nkernel = 'k'\nglobal = [8]\nargs = ['a', 'c', { type = 'int', value = 'ROUNDS' }]";
    let [two, three] = [2, 3].map(|rounds| launch(&text, rounds).data);
    assert_eq!((two.buffers[2].length, three.buffers[2].length), (2, 3));
    assert_eq!(two.for_reference(), three.for_reference());
    let as_input = text.replace("size = 'ROUNDS'", "size = 'ROUNDS', fill = 'random'");
    assert!(check(&as_input).err().unwrap().to_string().contains("would be its own reference"));
}

#[test]
fn options_take_values_and_keep_other_braces() {
    let text = format!("options = '-DA={{ROUNDS}} -DB={{1,2}} -DC={{{{ROUNDS}}}} {{'\n{LOOP}");
    let Commands::Sequence(sequence) = launch(&text, 3).commands else { panic!("it has steps") };
    assert_eq!(sequence.programs[0].options, "-DA=3 -DB={1,2} -DC={3} {");
}

#[test]
fn mistakes_name_file_place_and_cause() {
    let (swap, b) = ("{ swap = [\"a\", \"b\"] }", "size = 8 }");
    let mut misses = Vec::new();
    for (from, to, line, cause) in [
        ("\"b\", \"round\"", "'c', 'round'", 12, "no argument `c` (there are: a, b, round)"),
        (
            b,
            "size = 9 }",
            13,
            "`a` (8 of int) and `b` (9 of int) are unlike, so they cannot be swapped",
        ),
        ("\"int\", size = 8 }", "'uint', size = 8 }", 13, "are unlike"),
        (swap, "{ swap = ['a', 'round'] }", 13, "`round` is a scalar, not a buffer or an image"),
        (swap, "{ swap = ['a'] }", 13, "a swap names two arguments"),
        (b, "of = 'a' }", 13, "a part of a buffer can be swapped only with another part"),
        ("\"ROUNDS\"\nindex", "'2 ** 40'\nindex", 8, "past the limit of 10000 launches"),
        ("repeat = \"ROUNDS\"", "while = 't >= 0'", 8, "past the limit of 10000 launches"),
        ("\"ROUNDS\"\nindex", "'-1'\nindex", 9, "a count is a whole number from 0"),
        (
            "\"ROUNDS\"\nindex",
            "'3 - ROUNDS'\nindex",
            8,
            "the steps run nothing, or nothing that is timed, with ROUNDS=3",
        ),
        ("repeat = \"ROUNDS\"\n", "", 8, "a step with `steps` takes no `index`"),
        ("index = \"t\"", "index = 'ROUNDS'", 10, "`ROUNDS` already has a value"),
        (swap, "{ set = { t = 0 } }", 13, "`t` is the counter of a loop around it"),
        (
            swap,
            "{ set = { n = 'n + 1' } }",
            13,
            "`n` has no value outside its loop, or before it is set",
        ),
        ("[8]", "['1 - t']", 12, "not 0, in step 1.1 (k), iteration t=1, with ROUNDS=2"),
        (b, "size = '8 + t' }", 5, "undefined name `t`"),
        ("[8]", "[8], round_up = true", 12, "`round_up` needs `local`"),
        ("[8]", "[8], offset = [1, 2]", 12, "`offset` needs as many sizes as `global`"),
        ("\"round\"]", "{ type = 'int', size = 1 }]", 12, "a buffer belongs in `args` at the top"),
        (
            "\"b\", \"round\"]",
            "'round', 'round']",
            12,
            "`round` is a scalar, but kernel `k` takes a pointer",
        ),
        (
            swap,
            "{ fill = 'a', value = 1, first = 6, size = 3 }",
            13,
            "elements 6 to 8 are past the end of `a`",
        ),
        (swap, "{ fill = 'a', value = 0.5 }", 13, "0.5 is no int"),
        (swap, "{ copy = 'a', to = 'b', first = 1 }", 13, "differ in size"),
        (swap, "{ copy = 'a', to = 'a', to_first = 1, size = 2 }", 13, "overlaps itself"),
        (swap, "{ when = 1 }", 13, "the step needs a `kernel`, `repeat`"),
        ("source", "kernel = 'k'\nsource", 9, "with `steps`, `kernel` belongs in each step"),
        ("[2, 3]", "'2, 3'", 2, "is not a list, a range or a comprehension"),
        ("\"random\"", "'i ** 20'", 4, "element 7, `79792266297612001`, is no int"),
        (b, "image = { size = [], order = 'R' } }", 5, "an image's `size` is its width"),
        (b, "image = { size = [8], order = 'RGB' } }", 5, "unknown order `RGB`"),
        (
            b,
            "image = { size = [8], order = 'R', normalized = true } }",
            5,
            "a normalised image is stored as",
        ),
        (
            b,
            "size = 8, image = { size = [8], order = 'R' } }",
            5,
            "is an image, which takes no `size`",
        ),
        (
            "value = \"t\"",
            "image = { size = [3, 2], order = 'R' }, file = '4x2.npy'",
            6,
            "`round` has 6 elements, but its file has 8",
        ),
        (
            "value = \"t\"",
            "image = { size = [4, 2], order = 'R' }, file = '4x2.npy'",
            6,
            "NumPy has the height before the width",
        ),
        (
            "value = \"t\"",
            "image = { size = [4, 0], order = 'R' }",
            6,
            "a size is a whole number from 1",
        ),
        (
            "\"int\", value = \"t\"",
            "'sampler', addressing = 'repeat'",
            6,
            "`repeat` needs normalized = true",
        ),
        (
            "\"int\", value = \"t\"",
            "'struct', fields = [{ type = 'int' }]",
            6,
            "needs a `value` for each field",
        ),
        ("\"int\", value = \"t\"", "'int3', value = [1, 2]", 6, "it takes 3 values, not 2"),
        (
            "value = \"t\" },",
            "value = 1 },\n{ name = 'c', type = 'int', size = 8 }, { name = 'd', type = 'int', of = 'c', offset = 1, size = 8 },",
            7,
            "`d` ends after 9 elements, but `c` has 8",
        ),
    ] {
        let message = check(&LOOP.replacen(from, to, 1))
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default();
        if !message.starts_with(&format!("s.toml:{line}:")) || !message.contains(cause) {
            misses.push(format!("{to}: {message}"));
        }
    }
    assert_eq!(misses, [""; 0]);
}

#[test]
fn a_step_with_its_own_macros_is_built_apart() {
    let second = "{ kernel = 'k', defines.ROUNDS = 9, global = [8], args = ['a', 'b', 'round'] },";
    let launch = launch(&LOOP.replace("{ swap =", &format!("{second} {{ swap =")), 3);
    let values: Vec<_> =
        launch.commands.programs().iter().map(|program| &program.defines["ROUNDS"]).collect();
    assert_eq!(values, [&3.into(), &9.into()]);
}
