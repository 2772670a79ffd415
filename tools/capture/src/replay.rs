//! Runs a capture's launch again on a new device.

use std::ffi::c_void;
use std::sync::Arc;

use ptxrun_machine::decode::DeviceVariable;
use ptxrun_machine::memory::Origins;
use ptxrun_runtime::launch::Limit;
use ptxrun_runtime::tool::Tool;
use ptxrun_runtime::{
    Configuration, Device, DeviceChoice, Dim3, Error, Kernel, MemoryKind, Options, Result, Source,
    Stream, show_on_standard_streams,
};

use crate::code::renumber;
use crate::format::{Capture, Extent, Kind, Region};

const PAGE_BYTES: u64 = 4096;

/// A device that is ready to run a captured launch.
pub struct Replay {
    pub device: Device,
    pub kernel: Arc<Kernel>,
    pub(crate) capture: Capture,
}

/// Maps pages for the ranges that the program had registered. They last as long as the process.
fn map_host_regions(regions: &[Region]) -> Result<()> {
    let mut mapped_end = 0;
    let mut previous_end = 0;
    for region in
        regions.iter().filter(|region| matches!(region.kind, Kind::Host | Kind::ReadOnlyHost))
    {
        let start = (region.address / PAGE_BYTES * PAGE_BYTES).max(mapped_end);
        let end = region
            .address
            .checked_add(region.bytes)
            .and_then(|end| end.checked_next_multiple_of(PAGE_BYTES));
        let end = end.filter(|_| region.address >= previous_end);
        let end = end
            .ok_or_else(|| Error::InvalidValue("its regions overlap or are out of order".into()))?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: with this flag the call fails rather than replace anything.
        let map = || unsafe {
            libc::mmap(
                start as *mut c_void,
                (end - start) as usize,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            )
        };
        if start < end && map() as u64 != start {
            return Err(Error::InvalidValue(format!(
                "the addresses at {:#x} are in use: try again",
                region.address
            )));
        }
        mapped_end = end;
        previous_end = region.address + region.bytes;
    }
    Ok(())
}

impl Replay {
    /// Makes a device that is as the captured one was before the launch. Messages call the capture
    /// `name`.
    pub fn new(
        name: &str,
        capture: Capture,
        options: Options,
        tool: Option<Box<dyn Tool>>,
    ) -> Result<Self> {
        Self::restore(name, capture, options, tool)
            .map_err(|error| Error::InvalidValue(format!("cannot replay {name}: {error}")))
    }

    fn restore(
        name: &str,
        capture: Capture,
        mut options: Options,
        tool: Option<Box<dyn Tool>>,
    ) -> Result<Self> {
        let header = &capture.header;
        let lacks = |what: &str| Error::InvalidValue(format!("it has no address for {what}"));
        map_host_regions(&header.regions)?;
        options.device = header
            .device
            .parse::<DeviceChoice>()
            .map_err(|cause| Error::InvalidValue(cause.to_string()))?;
        // One thread keeps atomics in the order that they had.
        options.threads = options.threads.or(Some(std::num::NonZeroUsize::MIN));
        let origins = Origins { global: header.global.address, constant: header.constant.address };
        let mut device = Device::with_tool(options, show_on_standard_streams, tool, Some(origins))?;
        device.restore_identity(header.grid_id, header.multiprocessors);
        device.set_limit(Limit::Stack, header.stack_limit)?;
        let range = |Extent { address, bytes }| address..address.saturating_add(bytes);
        device.restore_extents(&range(header.global), &range(header.constant))?;

        let memory = device.memory();
        for (&Region { address, bytes, kind, .. }, contents) in
            header.regions.iter().zip(&capture.contents)
        {
            if let Kind::Host | Kind::ReadOnlyHost = kind {
                // SAFETY: `map_host_regions` has mapped the range for writing, and for good.
                unsafe {
                    (address as *mut u8).copy_from(contents.before.as_ptr(), contents.before.len());
                    memory.register(address, bytes, kind == Kind::Host)?;
                }
                continue;
            }
            match kind {
                Kind::Heap => device.restore_heap(
                    address,
                    bytes,
                    &header.heap_pieces.iter().copied().collect(),
                )?,
                Kind::Managed => device.restore_allocation(address, bytes, MemoryKind::Managed),
                Kind::Pinned => device.restore_allocation(address, bytes, MemoryKind::Pinned),
                Kind::Variable => device.restore_allocation(address, bytes, MemoryKind::Variable),
                _ => device.restore_allocation(address, bytes, MemoryKind::Device),
            }
            device.memory().write(address, &contents.before)?;
        }

        for texture in &header.textures {
            let invalid =
                || Error::InvalidValue(format!("its texture {:#x} is not valid", texture.handle));
            device.restore_texture(texture.handle, texture.object().ok_or_else(invalid)?);
        }

        let source = Source::new(format!("{name}[ptx]"), capture.ptx.clone());
        let mut parsed = source.parse()?;
        renumber(&mut parsed, &header.function_numbers).ok_or_else(|| lacks("a function"))?;
        let address_of = |it: &DeviceVariable| {
            header.variables.get(&it.name).copied().ok_or_else(|| lacks(&it.name))
        };
        let kernel = device.restore_kernel(
            &header.kernel,
            source,
            parsed,
            header.function_base,
            address_of,
        )?;
        kernel.allow_all()?;
        Ok(Self { device, kernel, capture })
    }

    /// Runs the launch, and waits for it.
    pub fn run(&self) -> Result<()> {
        let header = &self.capture.header;
        let shape = |[x, y, z]: [u32; 3]| Dim3::new(x, y, z);
        let configuration = Configuration {
            cooperative: header.cooperative,
            cluster: header.cluster.map(shape),
            ..Configuration::new(
                shape(header.grid),
                shape(header.block),
                header.dynamic_shared_bytes,
            )
        };
        self.device.launch(
            Stream::LEGACY,
            &self.kernel,
            configuration,
            header.parameters.clone(),
        )?;
        self.device.synchronize()
    }

    /// Returns what ended the captured launch, if it failed.
    pub fn captured_fault(&self) -> Option<&str> {
        self.capture.header.fault.as_deref()
    }
}
