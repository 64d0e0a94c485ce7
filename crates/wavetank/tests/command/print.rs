//! `printf` and `assert` with no runtime.

use std::fs;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use wavetank::{Arg, Error, FailureKind, Module, Settings, Shape, Stream};
use wavetank_test_support::{cached_file, run, stdout_of};

use crate::workshop::Workshop;

const FORMATS: &str = "launch k.o --kernel formats --grid 1 --block 1 --arg i32:3 --check";

/// What a compiler makes of a file in `tests/print`.
fn built(compiler: &str, flags: &str, source: &str) -> std::path::PathBuf {
    let sources: Vec<_> =
        fs::read_dir("tests/print").unwrap().map(|it| fs::read(it.unwrap().path()).unwrap()).collect();
    let version = stdout_of(Command::new(compiler).args(["--version", "--offload-arch=gfx90a"]));
    let file = cached_file((sources, version, flags, source), |file| {
        run(Command::new(compiler).args(flags.split(' ')).arg(format!("tests/print/{source}")).arg("-o").arg(file))
            .map(drop)
    });
    file.unwrap()
}

static FROM_THE_HOST: LazyLock<String> =
    LazyLock::new(|| stdout_of(&mut Command::new(built("clang-22", "-w", "host.c"))));

static WITH_HOSTCALL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let flags = "--genco -O1 -g -w --offload-arch=gfx90a --offload-arch=gfx1030";
    fs::read(built("hipcc", flags, "hostcall.hip")).unwrap()
});

fn workshop_with(code: &[u8]) -> Workshop {
    let workshop = Workshop::new();
    fs::write(workshop.path("k.o"), code).unwrap();
    workshop
}

/// The standard output of a command that succeeds.
fn printed(workshop: &Workshop, arguments: &str) -> String {
    stdout_of(&mut workshop.command(&format!("wavetank {arguments}")))
}

#[test]
fn hip_prints_as_the_hosts_library_does() {
    let flags = "-x hip -nogpuinc -nogpulib -O2 -w --cuda-device-only --offload-arch=gfx942 -mprintf-kind=buffered -c";
    let buffered = workshop_with(&fs::read(built("clang-22", flags, "buffered.hip")).unwrap());
    assert_eq!(printed(&buffered, "launch k.o --kernel chosen --grid 1 --block 1 --arg i32:7"), "7 is true\n");
    for workshop in [workshop_with(&WITH_HOSTCALL), buffered] {
        assert_eq!(printed(&workshop, &format!("{FORMATS} --capture c")), *FROM_THE_HOST);
        assert!(printed(&workshop, "replay c --check").starts_with(&*FROM_THE_HOST));
    }
}

/// The text is what ROCm 5.7's OpenCL prints under `run`.
#[test]
fn opencl_prints_as_rocm_does() {
    let flags = "--target=amdgcn-amd-amdhsa -mcpu=gfx1201 -nogpulib -O2 -w -c";
    let workshop = workshop_with(&fs::read(built("clang-22", flags, "opencl.cl")).unwrap());
    let expected = "f4 = 1.00,2.00,3.00,4.00\nuc = 0xfa,0xfb,0xfc,0xfd\n-1,2,3|-4,5|-6,1099511627776|0.5,8.0\n\
                    a name: x|  -1|18446744073709551615|0.25|1.000000e+100|-infinity|%1\n\
                    -1,2,3,4|1|   ab||nan|255|5%%\n";
    assert_eq!(printed(&workshop, "launch k.o --grid 1 --block 1 --arg i32:1 --check"), expected);
}

type Texts = Arc<Mutex<Vec<(Stream, String)>>>;

fn listening(gpu: &str) -> (Module, Texts) {
    let settings = Settings { gpu: Some(gpu.into()), threads: 4.try_into().ok(), ..Settings::checked() };
    let (module, texts) = (Module::from_bytes(&WITH_HOSTCALL, &settings).unwrap(), Texts::default());
    let heard = texts.clone();
    module.on_print(move |stream, text| heard.lock().unwrap().push((stream, str::from_utf8(text).unwrap().into())));
    (module, texts)
}

#[test]
fn many_waves_print_whole_lines_and_the_checker_is_quiet() {
    let line = |item| if item % 3 == 0 { String::new() } else { format!("item {item}\n") };
    for gpu in ["gfx90a", "gfx1030"] {
        let ((module, texts), mut lengths) = (listening(gpu), [0i32; 20 * 200]);
        let run = module.launch(Some("crowd"), &Shape::linear(20, 200), &[Arg::output(&mut lengths)]).unwrap();
        assert!(run.findings.is_empty(), "{}", run.findings[0].message);
        assert_eq!(lengths, std::array::from_fn(|item| line(item).len() as i32));
        let mut texts = texts.lock().unwrap().clone();
        texts.sort_by_key(|(_, text)| (text.len(), text.clone()));
        let expected = (0..lengths.len()).map(line).filter(|it| !it.is_empty()).map(|it| (Stream::Output, it));
        assert_eq!(texts, expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_failed_assert_says_what_failed() {
    const MESSAGE: &str = "void doubt(int): Device-side assertion `threadIdx.x < limit' failed.";
    let (module, texts) = listening("gfx90a");
    let launch = |limit: i32| module.launch(Some("doubt"), &Shape::linear(1, 8), &[Arg::value(limit)]);
    let Err(Error::Fault { failure, findings }) = launch(7) else { panic!("the assert must fail") };
    assert!(failure.kind == FailureKind::Trap && failure.to_string().contains(MESSAGE), "{failure}");
    assert!(findings.is_empty() && launch(8).is_ok());
    assert!(matches!(&texts.lock().unwrap()[..], [(Stream::Error, text)] if text.contains(MESSAGE)));

    let workshop = workshop_with(&WITH_HOSTCALL);
    workshop.run("launch k.o --kernel doubt --grid 1 --block 8 --arg i32:7", 1).has(&[MESSAGE, "trapped"]);
    let call = "launch k.o --kernel call --grid 1 --block 1 --arg i64:64 --timeout 60";
    workshop.run(call, 1).has(&["a call of a host function", "wavetank run"]);
}
