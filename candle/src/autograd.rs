//! An output as a node of candle's graph.

use std::sync::Mutex;

use candle_core::{
    CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail,
};

use crate::{Element, Output};

impl<T: Element, const RANK: usize> Output<T, RANK> {
    /// The tensor, as a differentiable function of one to three `inputs`, which is all that candle allows.
    ///
    /// `backward` takes the inputs, this tensor and its gradient, and gives the inputs' gradients.
    ///
    /// ```
    /// use candle_core as candle;
    /// use tile_kernel::prelude::*;
    /// use tile_kernel_candle::{Output, input, launch};
    ///
    /// #[tile_kernel(grid = (n,))]
    /// fn square(#[shape(n)] x: &[f32], #[shape(n)] y: &mut [f32]) {
    ///     y[program_id(0)] = x[program_id(0)] * x[program_id(0)];
    /// }
    ///
    /// let x = candle::Var::new(&[1f32, 3.0], &candle::Device::cuda_if_available(0)?)?;
    /// let mut y = Output::zeros(2, x.device())?;
    /// launch((input(&x), &mut y), |device, (x, y)| square(x, y).run(device))?;
    /// let y = y.with_backward([&x], |[x], _, dy| Ok([((x * dy)? * 2.0)?]))?;
    /// assert_eq!(y.backward()?.get(&x).unwrap().to_vec1::<f32>()?, [2.0, 6.0]);
    /// # Ok::<(), candle::Error>(())
    /// ```
    pub fn with_backward<const N: usize>(
        self,
        inputs: [&Tensor; N],
        backward: impl Fn([&Tensor; N], &Tensor, &Tensor) -> Result<[Tensor; N]> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        const { assert!(1 <= N && N <= 3, "candle differentiates functions of one to three tensors") };
        let home = self.storage.device();
        if let Some(other) = inputs.iter().map(|x| x.device()).find(|x| !x.same_device(&home)) {
            bail!("the output is on {home:?}, but an input is on {other:?}; use `to_device`")
        }
        let result = Mutex::new(Some((self.storage, self.layout.shape().clone())));
        // The last input fills the places that are left, and gets no gradient from them.
        let [a, b, c] = [0, 1, 2].map(|place| inputs[place.min(N - 1)]);
        a.apply_op3(b, c, Node::<_, N> { result, backward })
    }
}

/// An op whose forward pass has already run.
struct Node<F, const N: usize> {
    result: Mutex<Option<(Storage, Shape)>>,
    backward: F,
}

macro_rules! forward {
    ($method:ident, $device:ident, $storage:ty) => {
        fn $method(
            &self,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
        ) -> Result<($storage, Shape)> {
            match self.result.lock().ok().and_then(|mut result| result.take()) {
                Some((Storage::$device(storage), shape)) => Ok((storage, shape)),
                _ => unreachable!("the op is applied once, on its output's device"),
            }
        }
    };
}

impl<F, const N: usize> CustomOp3 for Node<F, N>
where
    F: Fn([&Tensor; N], &Tensor, &Tensor) -> Result<[Tensor; N]>,
{
    fn name(&self) -> &'static str {
        "tile kernel"
    }

    forward!(cpu_fwd, Cpu, CpuStorage);
    forward!(cuda_fwd, Cuda, CudaStorage);

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        result: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let inputs = std::array::from_fn(|place| [a, b, c][place]);
        let mut gradients = (self.backward)(inputs, result, gradient)?.into_iter();
        Ok((gradients.next(), gradients.next(), gradients.next()))
    }
}
