//! What a program can ask about a kernel without a context. Each call takes any kind of handle.

use std::ffi::c_char;

use super::function;
use crate::state::context::Context;
use crate::state::function::{kernel, lasting};
use crate::types::Handle;
use crate::types::device::LAST_CACHE_PREFERENCE;
use crate::types::function::LOADED;
use crate::types::pointers::Out;
use crate::types::status::{Failure, require};

export! {
    fn cuKernelGetName | cuFuncGetName | cudaFuncGetName(
        _, name: Out<*const c_char>, function: Handle,
    ) {
        require(function != 0)?;
        name.set_with(|| lasting(kernel(function)?.name()))
    }

    fn cuKernelGetParamCount | cuFuncGetParamCount | cudaFuncGetParamCount(
        _, function: Handle, count: Out<usize>,
    ) {
        count.set(kernel(function)?.parameters().len())
    }

    fn cuKernelGetParamInfo | cuFuncGetParamInfo | cudaFuncGetParamInfo(
        _, function: Handle, index: usize, offset: Out<u64>, bytes: Out<u64>
    ) {
        let kernel = kernel(function)?;
        let parameter = kernel.parameters().get(index).ok_or(Failure::INVALID_VALUE)?;
        offset.set(parameter.offset.into())?;
        bytes.offer(parameter.size.into());
        Ok(())
    }

    /// A function that has a handle can be launched, and no launch is held up by loading it.
    fn cuFuncIsLoaded(_, state: Out<i32>, function: Handle) {
        kernel(function)?;
        state.set(LOADED)
    }

    fn cuFuncLoad(_, function: Handle) {
        Ok(kernel(function)?.usage().map(drop)?)
    }

    fn cuKernelGetAttribute(_, value: Out<i32>, attribute: i32, function: Handle, ordinal: i32) {
        let context = Context::primary_of(ordinal)?;
        value.set(context.within(|| function::attribute(context.device()?, function, attribute))?)
    }

    fn cuKernelSetAttribute(call, attribute: i32, value: i32, function: Handle, ordinal: i32) {
        Context::primary_of(ordinal)?
            .within(|| function::set_attribute(call, &*kernel(function)?, attribute, value))
    }

    fn cudaKernelSetAttributeForDevice(
        call, function: Handle, attribute: i32, value: i32, ordinal: i32,
    ) {
        Context::primary_of(ordinal)?
            .within(|| function::set_attribute(call, &*kernel(function)?, attribute, value))
    }

    /// Accepts a hint about a cache that does not exist here.
    fn cuKernelSetCacheConfig(_, function: Handle, preference: u32, ordinal: i32) {
        Context::primary_of(ordinal)?.within(|| kernel(function))?;
        require(preference <= LAST_CACHE_PREFERENCE)
    }
}
