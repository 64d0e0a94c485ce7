//! `WAVETANK_LOG`. The names are those of Linux's `kfd_ioctl.h` and `soc15d.h`, and of `hsa.h`.

use crate::packets::CLIENT;
use crate::run::run;

/// What the client of raw packets prints to its standard error, without the process id that starts each line of a log.
#[track_caller]
fn log(topics: &str, arguments: &str, status: i32) -> Vec<String> {
    let output = run("").arg(&*CLIENT).args(arguments.split(' ')).env("WAVETANK_LOG", topics).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:#?}");
    let text = String::from_utf8(output.stderr).unwrap();
    text.lines().map(|line| line.split_once("] ").map_or(line, |(_, rest)| rest).to_owned()).collect()
}

#[track_caller]
fn assert_line(line: &str, start: &str, end: &str) {
    assert!(line.starts_with(start) && line.ends_with(end), "wanted `{start} ... {end}`, but got `{line}`");
}

#[test]
fn each_ioctl_has_a_line_with_its_arguments_and_result() {
    let mut lines = log("ioctl", "requests", 0);
    lines.retain(|line| line.starts_with("ioctl: "));
    let refused = "= Invalid argument (os error 22)";
    let names = ["ALLOC_MEMORY_OF_GPU", "ALLOC_MEMORY_OF_GPU", "CREATE_EVENT", "CREATE_EVENT", "SET_EVENT"];
    assert_eq!(lines.len(), 1 + names.len(), "{lines:#?}");
    assert_line(&lines[0], "ioctl: KFD ACQUIRE_VM ", "= ok");
    for (line, name) in lines[1..].iter().zip(names) {
        assert_line(line, &format!("ioctl: KFD {name} "), refused);
    }
    assert!(lines[1].contains("size: 10000,"), "{lines:#?}");
}

#[test]
fn each_packet_has_a_line_with_its_words() {
    for (arguments, expected) in [
        ("sdma exit 0 5 @0 9", &[("SDMA NOP", "[0]"), ("SDMA FENCE", ", 9]")][..]),
        ("pm4 exit ffff1000 c0033700 500 @0 aa", &[("PM4 NOP", "[ffff1000]"), ("PM4 WRITE_DATA", ", aa]")]),
        ("aql exit 3", &[("AQL BARRIER_AND", "[3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]")]),
    ] {
        let lines = log("packet", arguments, 0);
        assert_eq!(lines.len(), expected.len(), "{lines:#?}");
        for (line, (name, words)) in lines.iter().zip(expected) {
            assert_line(line, &format!("packet: GPU 0 queue 0 {name} at 0x"), words);
        }
    }
}

#[test]
fn topics_combine_and_none_is_silent() {
    for topics in ["all", "ioctl,packet"] {
        let lines = log(topics, "aql exit 3", 0);
        assert!(["ioctl: ", "packet: "].iter().all(|topic| lines.iter().any(|line| line.starts_with(topic))));
    }
    assert_eq!(log("", "aql exit 3", 0), [""; 0]);
}

#[test]
fn an_unknown_topic_is_an_error() {
    let lines = log("ioctl,pakcet", "requests", 2);
    assert_eq!(lines, ["error: WAVETANK_LOG has no topic `pakcet`; give ioctl, packet or all"]);
}
