//! The report as a tool on a device.

use std::sync::Arc;

use serde_json::{Value, json};
use wavetank_api::setup::Engines;
use wavetank_device::tool::Toolbox;
use wavetank_device::{Buffer, ComputeRegisters, Dispatch, Gpu, Program};
use wavetank_report::Report;

const S_ENDPGM: u32 = 0xbf81_0000;
const S_TRAP_2: u32 = 0xbf92_0002;

fn run(report: Report, instruction: u32) {
    let mut toolbox = Toolbox::default();
    toolbox.add(Arc::new(report)).unwrap();
    let device = Engines::default().device(Gpu::find("gfx90a").unwrap(), Arc::default(), Arc::new(toolbox)).unwrap();
    let mut code = Buffer::new(&device, 4, "code").unwrap();
    code.bytes_mut().copy_from_slice(&instruction.to_le_bytes());
    let program = Program::Registers(ComputeRegisters { entry: code.address(), ..ComputeRegisters::default() });
    _ = device.run(&Dispatch::new(program, [384, 1, 1], [128, 1, 1]));
}

#[test]
fn it_is_whole_after_each_dispatch_and_shared_while_in_use() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), "an older report").unwrap();
    let read = || serde_json::from_slice::<Value>(&std::fs::read(file.path()).unwrap()).unwrap();

    let first = Report::create(file.path()).unwrap();
    assert_eq!(read(), json!({"version": 1, "dispatches": [], "findings": []}));
    run(first, S_ENDPGM);
    run(Report::create(file.path()).unwrap(), S_TRAP_2);

    let dispatches = &read()["dispatches"];
    assert_eq!((&dispatches[0]["status"], &dispatches[0]["wave_instructions"]), (&"ok".into(), &6.into()));
    assert_eq!((&dispatches[1]["status"], &dispatches[1]["grid"]), (&"fault".into(), &json!([3, 1, 1])));
}
