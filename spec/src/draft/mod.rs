//! A first spec for a kernel, written from its source alone.

mod arguments;
mod proposal;
#[cfg(test)]
mod tests;

use farm_opencl_c::declarations::{Declarations, Kernel};
use farm_opencl_c::macros::Macros;
use farm_opencl_c::preprocess::preprocess;
use farm_opencl_c::rewrite::{Facts, Local, Rewrite, rewrite};
use farm_opencl_c::tokens::tokenize;
use farm_opencl_c::usage::{Body, is_builtin, undefined_names};
use indexmap::IndexMap;
use itertools::Itertools;

use self::arguments::Writer;
use self::proposal::Proposal;

/// Assuming a value for one macro may open a branch that reads another.
const MAX_ROUNDS: usize = 6;
const MAX_MACROS: usize = 200;

pub struct Draft {
    pub kernel: String,
    pub parameters: Vec<String>,
    /// The spec, as TOML with comments.
    pub text: String,
    /// What the user must add before it can run.
    pub gaps: Vec<String>,
}

/// Where the spec finds its files.
pub struct Paths<'a> {
    pub source: &'a str,
    pub include: &'a [String],
}

/// `source` has its includes written out. `name` may be left out if it has just one kernel.
pub fn draft(source: &str, name: Option<&str>, paths: &Paths) -> Result<Draft, String> {
    let mut proposal = propose(source, name)?;
    // The signature is the one that the compiler sees for the starting configuration.
    let built =
        preprocess(source, &Macros { defined: proposal.starting_values(), ..Macros::default() })?;
    let declared = Declarations::read(&built.tokens);
    let kernel = choose(&declared.kernels, name)?;
    let writer =
        Writer { proposal: &proposal, body: &Body::new(&built.tokens[kernel.body.clone()]) };
    let mut args = String::new();
    let mut gaps = Vec::new();
    let mut has_output = false;
    for parameter in &kernel.parameters {
        match writer.argument(parameter) {
            Ok(argument) => {
                has_output |= argument.is_output;
                args += &format!("    {{ {} }},\n", argument.keys);
            }
            Err(what) => {
                let gap = format!("describe `{}`, whose type is {what}", parameter.name);
                args += &format!("    # To do: {gap}.\n");
                gaps.push(gap);
            }
        }
    }
    if !has_output {
        gaps.push("mark what the kernel writes with `output = true`".into());
    }
    let rewrites = propose_rewrites(source, &kernel.name, &mut proposal);
    let text = write(&proposal, &kernel.name, &args, paths, rewrites);
    let mut parameters: Vec<_> = proposal.parameters.into_keys().collect();
    if parameters.is_empty() {
        parameters.push(if rewrites == Rewrites::On { "rewrites" } else { "OPTIONS" }.into());
    }
    Ok(Draft { kernel: kernel.name.clone(), parameters, text, gaps })
}

fn propose(source: &str, name: Option<&str>) -> Result<Proposal, String> {
    let defaults = preprocess(source, &Macros::default())?.defaults;
    let mut assumed: IndexMap<_, _> =
        defaults.iter().map(|(name, n)| (name.clone(), n.to_string())).collect();
    let mut rounds = 0;
    loop {
        let mut read =
            preprocess(source, &Macros { assumed: assumed.clone(), ..Macros::default() })?;
        read.defaults = defaults.clone();
        let declared = Declarations::read(&read.tokens);
        let kernel = choose(&declared.kernels, name)?;
        let mut undefined = undefined_names(&read.tokens, &declared);
        for (at, name) in read.read_by_directives.iter().filter(|(_, name)| !is_builtin(name)) {
            undefined.entry(name.clone()).or_default().positions.push(*at);
        }
        if undefined.len() > MAX_MACROS {
            return Err(format!("it reads more than {MAX_MACROS} names that it does not define"));
        }
        let others: Vec<_> =
            declared.kernels.iter().filter(|other| other.name != kernel.name).collect();
        let proposal = Proposal::new(&read, kernel, &others, &undefined);
        let before = assumed.clone();
        assumed.extend(proposal.starting_values());
        rounds += 1;
        if assumed == before || rounds == MAX_ROUNDS {
            return Ok(proposal);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Rewrites {
    Impossible,
    /// The kernel is written for tuning, so they would only make its search longer.
    Offered,
    On,
}

/// Rewrites choose the size of a work-group themselves, so they take that out of the proposal.
fn propose_rewrites(source: &str, kernel: &str, proposal: &mut Proposal) -> Rewrites {
    let macros = Macros { defined: proposal.starting_values(), ..Macros::default() };
    let facts =
        Facts { dimensions: proposal.global.len(), local: Local::Varies, ..Facts::default() };
    let Ok(done) = rewrite(source, kernel, &macros, &facts, &Rewrite::ALL) else {
        return Rewrites::Impossible;
    };
    let words = tokenize(source);
    let is_plain = proposal.parameters.keys().all(|name| !words.contains(name))
        && proposal.local.iter().all(|size| proposal.parameters.contains_key(size));
    if done.takes_sizes && is_plain {
        proposal.parameters.clear();
        proposal.local.clear();
        return Rewrites::On;
    }
    if done.parameters.is_empty() { Rewrites::Impossible } else { Rewrites::Offered }
}

fn choose<'a>(kernels: &'a [Kernel], name: Option<&str>) -> Result<&'a Kernel, String> {
    let names = || kernels.iter().map(|kernel| &kernel.name).join(", ");
    match (kernels, name) {
        ([], _) => Err("it defines no kernel".into()),
        ([only], None) => Ok(only),
        (_, None) => Err(format!("it has several kernels; choose one with --kernel: {}", names())),
        (_, Some(name)) => (kernels.iter().find(|kernel| kernel.name == name))
            .ok_or_else(|| format!("it has no kernel `{name}`, only: {}", names())),
    }
}

fn write(
    proposal: &Proposal,
    kernel: &str,
    args: &str,
    paths: &Paths,
    rewrites: Rewrites,
) -> String {
    let Proposal { global, local, run_time, .. } = proposal;
    let problem =
        proposal.problem.iter().map(|(name, (value, why))| format!("{name} = {value}  # {why}\n"));
    let parameters = proposal.parameters.iter();
    let mut parameters: String =
        parameters.map(|(name, (values, why))| format!("{name} = {values:?}  # {why}\n")).collect();
    let mut options = "";
    if parameters.is_empty() && rewrites != Rewrites::On {
        parameters +=
            "OPTIONS = [\"\", \"-cl-mad-enable\"]  # the kernel leaves nothing else to tune\n";
        options = "options = [\"{OPTIONS}\"]\n";
    }
    let include = match paths.include {
        [] => String::new(),
        folders => format!("include = {}\n", toml::Value::from(folders.to_vec())),
    };
    let factor =
        |size: &String| if size.contains(' ') { format!("({size})") } else { size.clone() };
    let rewrites = match rewrites {
        Rewrites::Impossible => "",
        Rewrites::Offered => {
            "# To search rewrites of the source too, such as `restrict` and unrolling:\n# rewrites = true\n"
        }
        Rewrites::On => {
            "# Search rewrites of the source: other work-groups, several items for each work-item, and more.\nrewrites = true\n"
        }
    };
    let (own_local, constraint) = match local.is_empty() {
        true => Default::default(),
        false => (
            format!("local = {local:?}\n"),
            format!("\"{} <= MAX_WORK_GROUP_SIZE\"", local.iter().map(factor).join(" * ")),
        ),
    };
    format!(
        r#"# A first spec for `{kernel}`. The arguments' types come from its signature. Sizes and values are
# guesses, so check them against how your program launches it.
source = {source}
kernel = "{kernel}"
{include}{options}{rewrites}
# In work-items. Any size or value may be an expression in quotes. Each global size must be a multiple
# of the local one: for other sizes add `round_up = true`, if the kernel checks its bounds.
global = {global:?}
{own_local}
# A configuration that breaks one of these is not tried.
constraints = [{constraint}]

# Problem values and parameters reach the kernel as macros, except for these.
run_time = {run_time:?}

# In the kernel's order. Each buffer must end as the reference leaves it. For working memory,
# put `scratch = true` in place of `output = true`.
args = [
{args}]

[problem]
{problem}
# Each list starts with the value that gains are measured against.
[parameters]
{parameters}
# The right answer. For now it is this kernel with each parameter's first value, which shows that
# configurations agree with that one, and not that it is right. Name a plain kernel that you trust.
[reference]
kernel = "{kernel}"
global = {global:?}
{own_local}"#,
        source = toml::Value::from(paths.source),
        problem = problem.collect::<String>(),
    )
}
