//! Works around a bug of LLVM 22, whose ballot of `fcmp one` is true for a NaN: it picks `v_cmp_neq` for `v_cmp_lg`.
//!
//! The optimiser writes that comparison by itself, for `x < inf` say, so the repair is made on its output:
//!
//! ```text
//! before:  ballot(fcmp one a, b)
//! after:   ballot(fcmp ueq a, b) ^ ballot(true)
//! ```

use std::fmt::Write;

use rustc_hash::FxHashMap;

/// Whether optimising a module could lead to the bug.
pub fn may_be_needed(module: &str) -> bool {
    module.contains("amdgcn.ballot") && (module.contains("fcmp ") || module.contains("amdgcn.class"))
}

/// An optimised module of one function, without the bug's pattern.
pub fn repaired(module: &str) -> String {
    let definitions = || module.lines().filter_map(|line| line.trim().split_once(" = "));
    let comparisons = definitions().filter(|(_, text)| text.starts_with("fcmp "));
    let operands: FxHashMap<&str, &str> =
        comparisons.filter_map(|(name, text)| Some((name, text.split_once(" one ")?.1))).collect();
    let mut text = String::new();
    for (number, line) in module.lines().enumerate() {
        let ballot = line.trim().split_once(" = ").and_then(|(name, call)| {
            let (ty, argument) = call.split_once("@llvm.amdgcn.ballot.")?.1.split_once("(i1 ")?;
            Some((name, ty, operands.get(argument.split_once(')')?.0)?))
        });
        let Some((name, ty, operands)) = ballot else {
            _ = writeln!(text, "{line}");
            continue;
        };
        _ = writeln!(text, "  %inverse{number} = fcmp ueq {operands}");
        _ = writeln!(text, "  %others{number} = call {ty} @llvm.amdgcn.ballot.{ty}(i1 %inverse{number})");
        _ = writeln!(text, "  %all{number} = call {ty} @llvm.amdgcn.ballot.{ty}(i1 true)");
        _ = writeln!(text, "  {name} = xor {ty} %others{number}, %all{number}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ballot_of_an_ordered_inequality_is_rewritten() {
        let module = |predicate| {
            format!("  %c = fcmp {predicate} float %a, %b\n  %m = call i64 @llvm.amdgcn.ballot.i64(i1 %c)\n")
        };
        assert_eq!(repaired(&module("une")), module("une"));
        let expected = [
            "%c = fcmp one float %a, %b",
            "%inverse1 = fcmp ueq float %a, %b",
            "%others1 = call i64 @llvm.amdgcn.ballot.i64(i1 %inverse1)",
            "%all1 = call i64 @llvm.amdgcn.ballot.i64(i1 true)",
            "%m = xor i64 %others1, %all1",
        ];
        assert!(may_be_needed(&module("one")) && repaired(&module("one")).lines().map(str::trim).eq(expected));
    }
}
