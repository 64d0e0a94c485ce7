use wavetank_object::{CodeObject, LoadedImage, assemble};

use crate::{LINKED, device_code, error_of};

const BASE: u64 = 0x7f12_3450_0000;

fn linked() -> CodeObject {
    CodeObject::parse(LINKED.clone()).unwrap()
}

fn unlinked() -> CodeObject {
    assemble(std::str::from_utf8(&device_code(&["-S", "-g", "--no-gpu-bundle-output"])).unwrap()).unwrap()
}

fn load(object: &CodeObject) -> Vec<u8> {
    let mut image = vec![0; object.image_size() as usize];
    object.load(BASE, &mut image).unwrap();
    image
}

fn address(object: &CodeObject, name: &str) -> u64 {
    object.symbols().iter().find(|symbol| symbol.name == name).unwrap().address
}

#[test]
fn metadata_of_each_version() {
    for version in 4..=6 {
        let bytes = device_code(&["--no-gpu-bundle-output", &format!("-mcode-object-version={version}")]);
        let object = CodeObject::parse(bytes).unwrap();
        assert_eq!((object.version(), object.target().name(), object.kernels().len()), (version, "gfx90a", 3));
        let arguments = object.find_kernel("scale<3>").unwrap().explicit_arguments();
        let layout: Vec<_> = arguments.map(|it| (it.kind.as_str(), it.offset, it.size)).collect();
        assert_eq!(layout, [("global_buffer", 0, 8), ("by_value", 8, 2)]);
    }
}

#[test]
fn kernels_answer_to_several_names() {
    let object = linked();
    let index = object.kernels().iter().position(|kernel| kernel.name == "_Z5scaleILi2EEvPis").unwrap().to_string();
    for choice in [&index, "_Z5scaleILi2EEvPis", "scale<2>", "void scale<2>(int*, short)"] {
        assert_eq!(object.find_kernel(choice).unwrap().name, "_Z5scaleILi2EEvPis", "{choice}");
    }
    assert_eq!(object.find_kernel("f").unwrap().display_name(), "f");
    assert!(object.find_kernel("scale").unwrap_err().to_string().contains("2 kernels called `scale`"));
    assert!(object.find_kernel("3").unwrap_err().to_string().contains("void scale<3>(int*, short)"));
}

#[test]
fn linked_and_unlinked_images_are_relocated_and_have_lines() {
    for object in [linked(), unlinked()] {
        let image = load(&object);
        let word = |at: u64| u64::from_le_bytes(*image[at as usize..].first_chunk().unwrap());
        assert_eq!(word(address(&object, "second")), BASE + address(&object, "table") + 4);

        let kernel = object.find_kernel("scale<3>").unwrap();
        assert_eq!(kernel.entry(), address(&object, &kernel.name));
        assert_eq!(kernel.descriptor_address.wrapping_add(word(kernel.descriptor_address + 16)), kernel.entry());

        let size = object.symbols().function_at(kernel.entry()).unwrap().size;
        let lines = |at| object.source_lines(kernel.entry() + at).iter().map(|it| it.line).collect::<Vec<_>>();
        assert!((0..size).step_by(4).any(|at| lines(at) == [11, 15]));
    }
}

#[test]
fn kernels_are_named_from_memory_alone() {
    let (object, image) = (linked(), load(&linked()));
    let read = |at: u64, bytes: &mut [u8]| {
        let source = at.checked_sub(BASE).and_then(|at| image.get(at as usize..)?.get(..bytes.len()));
        source.map(|source| bytes.copy_from_slice(source)).is_some()
    };
    for kernel in object.kernels() {
        let found = LoadedImage::find(BASE + kernel.entry(), BASE - 0x4000, &read).unwrap();
        assert_eq!((found.base, found.size), (BASE, object.image_size()));
        assert_eq!(found.symbols.kernel_with_descriptor(kernel.descriptor_address), Some(kernel.name.as_str()));
    }
    assert!(LoadedImage::find(BASE + object.image_size(), BASE, &read).is_none());
}

#[test]
fn damage_never_panics() {
    for length in (8..LINKED.len()).step_by(997) {
        assert!(error_of(&LINKED[..length]).contains("truncated or corrupt"), "{length}");
    }
    for whole in [LINKED.clone(), unlinked().bytes().to_vec()] {
        let mut refused = 0;
        for at in (0..whole.len()).step_by(3) {
            let mut bytes = whole.clone();
            bytes[at] ^= 0xff;
            match CodeObject::parse(bytes) {
                Ok(object) if object.image_size() < 1 << 20 => {
                    _ = object.load(BASE, &mut vec![0; object.image_size() as usize]);
                }
                Ok(_) => {}
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 100);
    }
}

#[test]
fn parameter_types_come_from_the_name_or_from_dwarf() {
    let types = |object: &CodeObject, kernel: &str| -> Vec<String> {
        let types = object.parameter_types(object.find_kernel(kernel).unwrap());
        types.iter().map(|it| it.clone().unwrap_or_default()).collect()
    };
    for object in [linked(), unlinked()] {
        assert_eq!(types(&object, "f"), ["double*", "Pair*", "void**", "unsigned long"]);
    }
    let bare = CodeObject::parse(device_code(&["--no-gpu-bundle-output"])).unwrap();
    assert_eq!(types(&bare, "scale<2>"), ["int*", "short"]);
    assert_eq!(types(&bare, "f"), [""; 4]);
}
