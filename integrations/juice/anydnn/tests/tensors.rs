use std::collections::BTreeMap;

use anydnn::{DType, Device, ErrorKind, Operation, Optimizer, Result, Tensor, safetensors};

fn floats(values: &[f32], shape: &[i64]) -> Result<Tensor> {
    Tensor::from_slice(values, shape, Device::fastest()?)
}

#[test]
fn lists_the_device_that_it_opens() -> Result<()> {
    let id = Device::fastest()?.info()?.id;
    assert!(anydnn::devices()?.iter().any(|info| info.id == id && info.usable && info.is_default));
    assert_eq!(Device::open(&id)?, Device::fastest()?);
    Ok(())
}

#[test]
fn computes_and_converts() -> Result<()> {
    let x = floats(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
    let y = x.matmul(&x.transpose(0, 1)?)?.add(1)?;
    assert_eq!((y.shape(), y.dtype()), (vec![2, 2], DType::Float32));
    assert_eq!(y.to_vec::<i64>()?, [15, 33, 33, 78]);
    assert_eq!(x.cast(DType::BFloat16)?.dtype(), DType::BFloat16);
    assert_eq!(floats(&[], &[0, 3])?.to_vec::<f32>()?, []);
    Ok(())
}

#[test]
fn views_share_elements_and_duplicates_do_not() -> Result<()> {
    let x = floats(&[1.0, 2.0, 3.0], &[3])?;
    let (same, other) = (x.clone(), x.duplicate()?);
    x.slice(0, 1, 2, 1)?.assign(&floats(&[9.0], &[1])?)?;
    drop(x);
    assert_eq!(same.to_vec::<f32>()?, [1.0, 9.0, 3.0]);
    assert_eq!(other.to_vec::<f32>()?, [1.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn errors_name_the_fault() -> Result<()> {
    let x = floats(&[1.0, 2.0, 3.0], &[3])?;
    let error = x.matmul(&floats(&[1.0, 2.0], &[2])?).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.to_string().contains("matmul"), "{error}");
    assert!(floats(&[1.0], &[2]).is_err());
    assert!(floats(&[1.0], &[1 << 62, 1 << 62]).is_err());
    assert!(x.read_into(&mut [0f32; 2]).is_err());
    assert!(Device::open("no such\0device").is_err());
    assert!(Operation::named("nothing").call(&[]).unwrap_err().to_string().contains("nothing"));
    let vast = x.slice(0, 0, 1, 1)?.expand(&[1 << 46])?;
    assert_eq!(vast.to_vec::<f64>().unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
fn fits_a_line() -> Result<()> {
    let x = floats(&[-1.0, 0.0, 1.0, 2.0], &[4, 1])?;
    let y = x.mul(3)?.add(0.5)?;
    let line = [floats(&[0.0], &[1, 1])?.tracked()?, floats(&[0.0], &[1])?.tracked()?];
    let mut optimizer = Optimizer::sgd(&line, 0.2, 0.5, 0.0)?;
    for _ in 0..40 {
        x.linear(&line[0], Some(&line[1]))?.mse_loss(&y)?.backward()?;
        optimizer.step()?;
    }
    assert!((line[0].to_vec::<f32>()?[0] - 3.0).abs() < 1e-4);
    assert!((line[1].to_vec::<f32>()?[0] - 0.5).abs() < 1e-4);
    assert!(anydnn::no_grad(|| line[1].mul(2))?.backward().is_err());
    line[1].mul(2)?.backward()
}

#[test]
fn saves_and_loads() -> Result<()> {
    let path = std::env::temp_dir().join(format!("anydnn-{}.safetensors", std::process::id()));
    safetensors::save(&BTreeMap::from([("x".into(), floats(&[1.0, 2.0], &[2, 1])?)]), &path)?;
    let loaded = safetensors::load(&path, Device::fastest()?)?;
    std::fs::remove_file(&path).unwrap();
    assert_eq!((loaded["x"].shape(), loaded["x"].to_vec::<f32>()?), (vec![2, 1], vec![1.0, 2.0]));
    assert_eq!(safetensors::load(&path, Device::fastest()?).unwrap_err().kind(), ErrorKind::Io);
    Ok(())
}
