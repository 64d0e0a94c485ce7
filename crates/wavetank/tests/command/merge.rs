//! The reports of a job's ranks, and `wavetank merge`.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::check_kernels::Built;
use crate::run::WAVETANK;

fn wavetank(folder: &Path, rank: &str, line: &str) -> (Option<i32>, String) {
    let mut command = Command::new(WAVETANK);
    let Output { status, stderr, .. } =
        command.args(line.split(' ')).env("OMPI_COMM_WORLD_RANK", rank).current_dir(folder).output().unwrap();
    (status.code(), String::from_utf8(stderr).unwrap())
}

#[test]
fn findings_keep_their_ranks_when_reports_are_merged() {
    let built = Built::new("kinds.cl", "gfx90a", "-DBUG=1");
    let folder = built.folder.path();
    let kernels = ["lanes_of_one_store", "shared_by_index", "lanes_of_one_store", "correct_padding"];
    for (rank, kernel) in kernels.into_iter().enumerate() {
        let flags = format!("--grid 2 --block 128 --arg out:out.npy:u32:4096 --check --report {rank}.json");
        let (status, text) =
            wavetank(folder, &rank.to_string(), &format!("launch kernels.o --kernel {kernel} {flags}"));
        assert_eq!((status == Some(66), text.contains(&format!(" (rank {rank} on "))), (rank < 3, rank < 3), "{text}");
    }
    assert_eq!(wavetank(folder, "", "merge 3.json").0, Some(0));
    let (status, text) = wavetank(folder, "", "merge 2.json 1.json 3.json 0.json -o all.json");
    assert!(status == Some(66) && text.contains("4 dispatches") && text.contains("and 1 more"), "{text}");

    let report: Value = serde_json::from_slice(&std::fs::read(folder.join("all.json")).unwrap()).unwrap();
    let ranks = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["rank"].as_u64().unwrap()));
    assert_eq!(ranks(&report["dispatches"]), [2, 1, 3, 0]);
    let of_kernel = |kernel| report["findings"].as_array().unwrap().iter().find(|it| it["kernel"] == kernel).unwrap();
    assert_eq!(ranks(&of_kernel(kernels[0])["ranks"]), [0, 2]);
    assert_eq!(ranks(&of_kernel(kernels[1])["ranks"]), [1]);

    // A merged report is one like any other.
    assert_eq!(wavetank(folder, "", "merge all.json -o 0.json").0, Some(66));
    for (line, cause) in [("merge 1.json -o 1.json", "input"), ("merge out.npy", "no whole wavetank report")] {
        let (status, text) = wavetank(folder, "", line);
        assert!(status == Some(2) && text.contains(cause), "{line}: {text}");
    }
}
