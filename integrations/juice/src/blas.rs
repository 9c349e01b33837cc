//! Coaster's BLAS traits.

use std::rc::Rc;

use anydnn::{Error, Operation, Result, Tensor};
use coaster::IBackend;
use coaster_blas::plugin::{Asum, Axpy, Copy, Dot, Gemm, IBlas, Nrm2, Scal, Swap};
use coaster_blas::transpose::Transpose;

use crate::Backend;
use crate::backend::{Outcome, Shared, from_coaster, number, run};
use crate::memory::shaped;

fn scaled(x: Tensor, factor: f32) -> Result<Tensor> {
    if factor == 1.0 { Ok(x) } else { x.mul(factor) }
}

fn axpby(x: &Tensor, a: f32, y: &Tensor, b: f32) -> Result<Tensor> {
    static AXPBY: Operation = Operation::named("axpby");
    AXPBY.call(&[x.into(), a.into(), y.into(), b.into()])
}

/// The rows and columns of a factor: its first dimension by all the others, or the reverse.
fn matrix_shape(tensor: &Shared, transpose: Transpose) -> [i64; 2] {
    let shape = tensor.desc();
    let rows = *shape.first().unwrap_or(&1) as i64;
    let columns = shape.iter().skip(1).product::<usize>() as i64;
    if matches!(transpose, Transpose::NoTrans) { [rows, columns] } else { [columns, rows] }
}

impl Backend {
    fn matrix(&self, tensor: &Shared, transpose: Transpose) -> Result<Rc<Tensor>> {
        let stored = self.memory(tensor)?.kept_as(&matrix_shape(tensor, Transpose::NoTrans))?;
        match transpose {
            Transpose::NoTrans => Ok(stored),
            _ => stored.transpose(0, 1).map(Rc::new),
        }
    }

    /// Tensors of different lengths meet in their leading elements, as on Coaster's native back
    /// end. Juice relies on that for the unused biases of its convolutions and recurrent layers.
    fn add_scaled(&self, factor: f32, x: &Shared, y: &mut Shared) -> Result<()> {
        let count = x.capacity().min(y.capacity());
        let (terms, a) = self.memory(x)?.term(count, factor)?;
        let y = y.read_write(self.device()).map_err(from_coaster)?;
        let (before, b) = y.term(count, 1.0)?;
        y.set_head(count, axpby(&terms, a, &*shaped(before, &terms.shape())?, b)?)
    }
}

impl IBlas<f32> for Backend {}

impl Asum<f32> for Backend {
    fn asum(&self, x: &Shared, result: &mut Shared) -> Outcome {
        run("asum", || self.write(result, self.read(x)?.vector_norm(&[], false, 1.0)?))
    }
}

impl Nrm2<f32> for Backend {
    fn nrm2(&self, x: &Shared, result: &mut Shared) -> Outcome {
        run("nrm2", || self.write(result, self.read(x)?.vector_norm(&[], false, 2.0)?))
    }
}

impl Dot<f32> for Backend {
    fn dot(&self, x: &Shared, y: &Shared, result: &mut Shared) -> Outcome {
        run("dot", || {
            let x = self.read(x)?;
            self.write(result, x.mul(&*self.read_as(y, &x.shape())?)?.sum(&[], false)?)
        })
    }
}

impl Scal<f32> for Backend {
    fn scal(&self, factor: &Shared, x: &mut Shared) -> Outcome {
        run("scal", || {
            let factor = number(factor)?;
            x.read_write(self.device()).map_err(from_coaster)?.scale(factor)
        })
    }
}

impl Axpy<f32> for Backend {
    fn axpy(&self, factor: &Shared, x: &Shared, y: &mut Shared) -> Outcome {
        run("axpy", || {
            let factor = number(factor)?;
            self.add_scaled(factor, x, y)?;
            if factor == -1.0 { self.note_subtraction() } else { Ok(()) }
        })
    }
}

impl Copy<f32> for Backend {
    /// Copying `[B, N]` to `[1, N]` sums the rows: Juice asks for a linear layer's bias gradient so.
    fn copy(&self, x: &Shared, y: &mut Shared) -> Outcome {
        self.note_copy();
        run("copy", || match y.desc()[..] {
            [1, width] if x.desc().first().is_some_and(|&n| n > 1 && n * width == x.capacity()) => {
                self.write(y, self.matrix(x, Transpose::NoTrans)?.sum(&[0], true)?)
            }
            _ => self.write(y, self.read(x)?),
        })
    }
}

impl Swap<f32> for Backend {
    fn swap(&self, x: &mut Shared, y: &mut Shared) -> Outcome {
        run("swap", || {
            let (first, second) = (self.read(x)?, self.read(y)?);
            self.write(x, second)?;
            self.write(y, first)
        })
    }
}

impl Gemm<f32> for Backend {
    fn gemm(
        &self,
        alpha: &Shared,
        a_transpose: Transpose,
        a: &Shared,
        b_transpose: Transpose,
        b: &Shared,
        beta: &Shared,
        c: &mut Shared,
    ) -> Outcome {
        run("gemm", || {
            let (left, right) = (matrix_shape(a, a_transpose), matrix_shape(b, b_transpose));
            if left[1] != right[0] {
                return Err(Error::invalid(format!("cannot multiply {left:?} by {right:?}")));
            }
            let shape = [left[0], right[1]];
            let (alpha, beta, b) = (number(alpha)?, number(beta)?, self.matrix(b, b_transpose)?);

            let product: Box<dyn Fn() -> Result<Tensor>> = match self.memory(a)?.constant() {
                // Juice spreads a bias over the batch by a product with a column of ones.
                Some(value) if left[1] == 1 => Box::new(move || scaled(b.expand(&shape)?, value)),
                _ => {
                    let a = self.matrix(a, a_transpose)?;
                    Box::new(move || a.matmul(&b))
                }
            };
            if beta == 0.0 {
                return self.defer(c, &shape, move || scaled(product()?, alpha));
            }
            let before = self.read_as(c, &shape)?;
            self.write(c, axpby(&product()?, alpha, &before, beta)?)
        })
    }
}
