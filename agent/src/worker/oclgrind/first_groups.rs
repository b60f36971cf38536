//! Leaves only the first work-groups of each launch. They do just what they would in the whole one.

use farm_spec::launch::{Command, Dispatch, Operation};

/// A launch keeps two groups in each dimension, and more in the first for up to this many work-items.
const WORK_ITEMS: usize = 512;

/// Returns the modules that the launches name afterwards. Each has one launch's whole sizes built in.
pub fn keep(operations: &mut [Operation], modules: &[String]) -> Vec<String> {
    let mut kinds = Vec::new();
    let mut kept = Vec::new();
    for operation in operations {
        let Command::Launch(Dispatch { program, global, local, .. }) = &mut operation.command
        else {
            continue;
        };
        // Oclgrind's own choice is groups of one.
        let group = if local.is_empty() { vec![1; global.len()] } else { local.clone() };
        let groups: Vec<_> =
            global.iter().zip(&group).map(|(all, own)| all.div_ceil(*own)).collect();
        let kind = (*program, global.clone(), groups.clone());
        *program = kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
            let module = with_sizes(&modules[kind.0], "@_Z15get_global_sizej", global);
            kept.push(with_sizes(&module, "@_Z14get_num_groupsj", &groups));
            kinds.push(kind.clone());
            kept.len() - 1
        });
        for (all, own) in global.iter_mut().zip(&group).skip(1) {
            *all = (2 * own).min(*all);
        }
        let slice = group[0] * global[1..].iter().product::<usize>();
        global[0] = global[0].min(group[0] * (WORK_ITEMS / slice).max(2));
    }
    kept
}

/// Defines a built-in that gives a size for each dimension.
fn with_sizes(module: &str, function: &str, sizes: &[usize]) -> String {
    let is_declaration = |line: &&str| line.starts_with("declare") && line.contains(function);
    let Some(declaration) = module.lines().find(is_declaration) else { return module.into() };
    let [x, y, z] = [0, 1, 2].map(|dimension| sizes.get(dimension).copied().unwrap_or(1));
    let definition = format!(
        "define spir_func i64 {function}(i32 %dimension) {{
          %is_beyond = icmp ugt i32 %dimension, 3
          %index = select i1 %is_beyond, i32 3, i32 %dimension
          %size = extractelement <4 x i64> <i64 {x}, i64 {y}, i64 {z}, i64 1>, i32 %index
          ret i64 %size
        }}"
    );
    module.replacen(declaration, &definition, 1)
}
