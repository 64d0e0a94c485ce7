//! Einsum on the emulator.

use std::env;

use wavetank_tensor::{Binary, Context, Error, Result, Unary};
use wavetank_test_support::{on_emulator, stdout_of};

const INSIDE: &str = "WAVETANK_TENSOR_TEST_INSIDE";

#[test]
fn einsum_gives_numpys_results() {
    if env::var_os(INSIDE).is_some() {
        return check().unwrap();
    }
    let mut command = on_emulator("--check");
    command.arg(env::current_exe().unwrap()).arg("einsum_gives_numpys_results").env(INSIDE, "");
    assert!(stdout_of(&mut command).contains("1 passed"));
}

fn check() -> Result<()> {
    let context = Context::new()?;
    let a = context.tensor(&[3, 3], &[1.0f32, -2.0, 3.0, 4.0, 5.0, -6.0, 7.0, 8.0, 9.0])?;
    let v = context.tensor(&[3], &[1.0f32, 0.0, -1.0])?;

    assert_eq!(context.einsum("ii", [&a])?.to_vec()?, [15.0]);
    assert_eq!(context.einsum("i,ij,jk,k", [&v, &a, &a, &v])?.to_vec()?, [-76.0]);
    let column = v.strided(2, &[3, 1], &[-1, 0])?;
    let sum = context.elementwise(
        "...,...",
        [a.map(Unary::Abs), column.map(Unary::Identity).scaled(10.0)],
        &[Binary::Add],
    )?;
    assert_eq!((sum.shape(), sum.to_vec()?), (&[3, 3][..], vec![-9.0, -8.0, -7.0, 4.0, 5.0, 6.0, 17.0, 18.0, 19.0]));
    assert_eq!(column.to_vec()?, [-1.0, 0.0, 1.0]);
    let z = context.tensor(&[3], &[[1.0, 2.0], [0.0, 1.0], [3.0, 0.0f64]])?;
    assert_eq!(context.reduce("i->", &z, Binary::Mul)?.to_vec()?, [[-6.0, 3.0]]);

    assert!(matches!(a.strided(1, &[3, 3], &[3, 1]), Err(Error::Invalid(_))));
    assert!(matches!(context.tensor(&[2], &[1.0f32]), Err(Error::Invalid(_))));
    assert!(matches!(context.einsum("i,i", [&v, &a.strided(0, &[2], &[1])?]), Err(Error::Invalid(_))));
    assert!(matches!(context.reduce("i->", &z, Binary::Max), Err(Error::Unsupported(_))));
    Ok(())
}
