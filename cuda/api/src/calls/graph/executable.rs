//! Instantiating, launching and updating graphs.

use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_runtime::graph;

use crate::state::graph::content::Content;
use crate::state::graph::executable::{Executable, with, with_step};
use crate::state::graph::instantiate::Step;
use crate::state::graph::store::store;
use crate::state::graph::update;
use crate::state::{PROCESS, devices, profiling};
use crate::types::Handle;
use crate::types::call::Call;
use crate::types::graph::{
    AUTO_FREE, DEVICE_LAUNCH, INVALID, InstantiateParameters, NODE_PRIORITY, Refusal, UPLOAD,
};
use crate::types::pointers::Out;
use crate::types::status::{Failure, Result, require};

/// Gives one node of an executable other parameters. Launches that are queued keep the old ones.
pub fn change(call: Call, executable: Handle, node: Handle, content: Content) -> Result {
    let source = with(call, executable, |executable| Ok(executable.graph))?;
    require(store().map(|store| store.node(node).is_ok() || store.graph(source).is_err())?)?;
    let body = match content {
        Content::Child { graph, .. } => {
            Some(store()?.instantiate(graph).map_err(|_| Failure::INVALID_VALUE)?)
        }
        _ => None,
    };
    with_step(call, executable, node, |step| {
        let content = step.node.updated_to(content)?;
        require(update::suits_one_node(&step.node, &content))?;
        update::check(step.device, &step.node, &content).map_err(|_| Failure::INVALID_VALUE)?;
        if let Some(body) = body {
            step.bodies[0] = Arc::new(
                step.bodies[0]
                    .updated(&body, &update::check_step)
                    .map_err(|_| Failure::INVALID_VALUE)?,
            );
        }
        step.node = content;
        Ok(())
    })
}

fn instantiate(call: Call, graph: Handle, flags: u64, refusal: &mut Refusal) -> Result<Handle> {
    call.ready()?;
    *refusal = Refusal::at(0, INVALID);
    require(flags & !(AUTO_FREE | DEVICE_LAUNCH | NODE_PRIORITY) == 0)?;
    if flags & DEVICE_LAUNCH != 0 {
        return Err(call.not_implemented("launching a graph from a kernel"));
    }
    let store = store()?;
    let instances = &store.graph(graph)?.instances;
    store.require_not_captured(graph)?;
    if Arc::strong_count(instances) > 1 && store.contains(graph, Content::is_unique) {
        return Err(Failure::NOT_SUPPORTED);
    }
    let plan = store.instantiate(graph);
    *refusal = plan.as_ref().err().copied().unwrap_or_default();
    let plan = plan.map_err(|_| Failure::INVALID_VALUE)?;
    Ok(PROCESS.graphs.executables.add(Arc::new(Mutex::new(Executable {
        graph,
        engine: graph::Executable::new(plan, flags & AUTO_FREE != 0),
        flags,
        _instance: Arc::clone(instances),
    }))))
}

fn update(call: Call, executable: Handle, graph: Handle, report: impl FnOnce(Refusal)) -> Result {
    let mut refusal = Refusal::at(0, INVALID);
    let result = with(call, executable, |executable| {
        let new = store()?.instantiate(graph).map_err(|_| Failure::INVALID_VALUE)?;
        let plan = executable.engine.plan.updated(&new, &update::check_step);
        refusal = plan.as_ref().err().copied().unwrap_or_default();
        plan.map(|plan| executable.engine.plan = Arc::new(plan))
            .map_err(|_| Failure::GRAPH_UPDATE_FAILURE)
    });
    report(refusal);
    result
}

fn require_switchable(step: &Step) -> Result {
    require(matches!(step.node.kind(), Content::KERNEL | Content::COPY | Content::FILL))
}

export! {
    fn cudaGraphInstantiate | cudaGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(
        call, executable: Out<Handle>, graph: Handle, flags: u64
    ) {
        executable.set_with(|| instantiate(call, graph, flags, &mut Refusal::default()))
    }

    fn cuGraphInstantiate | cuGraphInstantiate_v2(
        call, executable: Out<Handle>, graph: Handle, node: Out<Handle>,
    ) {
        let mut refusal = Refusal::default();
        executable
            .set_with(|| instantiate(call, graph, 0, &mut refusal))
            .inspect_err(|_| node.offer(refusal.node))
    }

    fn cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz
        | cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(
        call, executable: Out<Handle>, graph: Handle, parameters: Option<&mut InstantiateParameters>
    ) {
        let parameters = parameters.ok_or(Failure::INVALID_VALUE)?;
        let mut refusal = Refusal::at(0, INVALID);
        if parameters.flags & UPLOAD != 0 {
            call.stream(parameters.stream)?;
        }
        let result = executable
            .set_with(|| instantiate(call, graph, parameters.flags & !UPLOAD, &mut refusal));
        parameters.node = refusal.node;
        parameters.reason = refusal.reason;
        result
    }

    /// Destroys an executable. Its launches that are queued still run.
    fn cudaGraphExecDestroy | cuGraphExecDestroy(_, executable: Handle) {
        devices::device()?;
        PROCESS.graphs.executables.remove(executable).map(drop).map_err(|_| Failure::INVALID_VALUE)
    }

    fn cudaGraphExecGetFlags | cuGraphExecGetFlags(call, executable: Handle, flags: Out<u64>) {
        with(call, executable, |executable| flags.set(executable.flags))
    }

    fn cudaGraphExecGetId | cuGraphExecGetId(call, executable: Handle, id: Out<u32>) {
        with(call, executable, |_| id.set(executable as u32))
    }

    /// Only checks its arguments, since there is nowhere to upload a graph to.
    fn cudaGraphUpload | cudaGraphUpload_ptsz | cuGraphUpload | cuGraphUpload_ptsz(
        call, executable: Handle, stream: Handle
    ) {
        call.stream(stream).and_then(|_| with(call, executable, |_| Ok(())))
    }

    fn cudaGraphLaunch | cudaGraphLaunch_ptsz | cuGraphLaunch | cuGraphLaunch_ptsz(
        call, executable: Handle, stream: Handle
    ) {
        let stream = call.stream(stream)?;
        profiling::miss("graphs");
        with(call, executable, |executable| executable.launch(call, stream))?;
        devices::device()?.wait_for_tool(stream);
        if devices::launches_block() {
            Ok(call.ready()?.synchronize_stream(stream)?)
        } else {
            Ok(())
        }
    }

    fn cudaGraphExecUpdate | cuGraphExecUpdate_v2(
        call, executable: Handle, graph: Handle, result: Out<Refusal>,
    ) {
        update(call, executable, graph, |refusal| result.offer(refusal))
    }

    fn cuGraphExecUpdate(
        call, executable: Handle, graph: Handle, node: Out<Handle>, reason: Out<u32>,
    ) {
        update(call, executable, graph, |refusal| {
            node.offer(refusal.node);
            reason.offer(refusal.reason);
        })
    }

    fn cudaGraphNodeSetEnabled | cuGraphNodeSetEnabled(
        call, executable: Handle, node: Handle, is_enabled: u32,
    ) {
        with_step(call, executable, node, |step| {
            require_switchable(step).map(|()| step.is_enabled = is_enabled != 0)
        })
    }

    fn cudaGraphNodeGetEnabled | cuGraphNodeGetEnabled(
        call, executable: Handle, node: Handle, is_enabled: Out<u32>,
    ) {
        with_step(call, executable, node, |step| {
            require_switchable(step).and_then(|()| is_enabled.set(step.is_enabled.into()))
        })
    }
}
