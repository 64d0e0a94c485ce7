//! What HIP's calls promise about order. Where its versions differ, the strongest promise counts.
//!
//! Arguments are numbered by words, of which a `dim3` takes two.

use wavetank_device::tool::{Awaited, Step, Stream, Work};

use super::Request;

const NON_BLOCKING: u64 = 1;
/// `hipEventRecordExternal` and `hipEventWaitExternal`
const EXTERNAL: u64 = 1;

impl Request<'_> {
    /// What a call that is no copy or fill asks for.
    pub(super) fn order_steps(&self) -> Vec<Step> {
        let enqueue = |stream, work| Step::Enqueue(self.stream(stream), work);
        let finish = |stream| vec![Step::Enqueue(stream, Work::Marker), Step::Await(Awaited::Stream(stream))];
        let if_external = |flags| (self.word(flags) & EXTERNAL != 0).then_some(Step::LinkGraph);
        let record = || [enqueue(1, Work::Marker), Step::Record(self.stream(1), self.word(0))].into_iter();
        match self.name {
            "hipLaunchKernel" | "hipLaunchCooperativeKernel" => vec![enqueue(7, Work::Kernel)],
            "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => vec![enqueue(8, Work::Kernel)],
            "hipExtLaunchKernel" => self.timed_launch(self.stream(7), 8),
            "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => self.timed_launch(self.stream(8), 11),
            "hipLaunchKernelExC" | "hipDrvLaunchKernelEx" => {
                let launch = |[.., stream]: [u64; 5]| Step::Enqueue(self.stream_of(stream), Work::Kernel);
                Vec::from_iter(self.pointee(0).map(launch))
            }
            "hipGraphLaunch" => vec![enqueue(1, Work::Graph(self.word(0)))],
            "hipGraphAddHostNode"
            | "hipGraphAddEventRecordNode"
            | "hipGraphAddEventWaitNode"
            | "hipGraphAddNode"
            | "hipGraphAddBatchMemOpNode"
            | "hipGraphAddExternalSemaphoresSignalNode"
            | "hipGraphAddExternalSemaphoresWaitNode" => vec![Step::LinkGraph],
            "hipStreamEndCapture" => vec![Step::EndCapture(self.stream(0))],

            "hipEventRecord" => record().collect(),
            "hipEventRecordWithFlags" => record().chain(if_external(2)).collect(),
            "hipStreamWaitEvent" => {
                let steps = [Step::Follow(self.stream(0), self.word(1)), enqueue(0, Work::Marker)];
                steps.into_iter().chain(if_external(2)).collect()
            }
            "hipEventSynchronize" | "hipEventQuery" => vec![Step::Await(Awaited::Event(self.word(0)))],
            "hipEventElapsedTime" => [1, 2].map(|event| Step::Await(Awaited::Event(self.word(event)))).into(),

            "hipStreamAddCallback" | "hipLaunchHostFunc" | "hipStreamWriteValue32" | "hipStreamWriteValue64" => {
                vec![enqueue(0, Work::Announce)]
            }
            "hipStreamWaitValue32" | "hipStreamWaitValue64" => vec![enqueue(0, Work::AwaitValue(Some(self.word(1))))],
            "hipStreamBatchMemOp" => vec![enqueue(0, Work::Announce), enqueue(0, Work::AwaitValue(None))],
            "hipSignalExternalSemaphoresAsync" => vec![enqueue(3, Work::Announce)],
            "hipWaitExternalSemaphoresAsync" => vec![enqueue(3, Work::AwaitValue(None))],

            "hipStreamAttachMemAsync" => vec![enqueue(0, Work::Marker)],
            "hipGraphUpload" => vec![enqueue(1, Work::Marker)],
            "hipMallocAsync" => vec![enqueue(2, Work::Marker)],
            "hipMemPrefetchAsync" | "hipMallocFromPoolAsync" => vec![enqueue(3, Work::Marker)],
            "hipMemPrefetchAsync_v2" => vec![enqueue(4, Work::Marker)],
            "hipFreeAsync" => vec![enqueue(1, Work::Free(self.word(0)))],

            "hipStreamSynchronize" | "hipStreamQuery" => finish(self.stream(0)),
            "hipStreamDestroy" if self.word(0) != 0 => vec![Step::Await(Awaited::Stream(self.stream(0)))],
            "hipGraphicsMapResources" | "hipGraphicsUnmapResources" => finish(self.stream(2)),
            "hipDeviceSynchronize" | "hipCtxSynchronize" => vec![Step::Await(Awaited::Device(self.device()))],
            "hipFree" | "hipHostFree" | "hipFreeHost" if self.word(0) == 0 => Vec::new(),
            "hipFree"
            | "hipHostFree"
            | "hipFreeHost"
            | "hipHostUnregister"
            | "hipFreeArray"
            | "hipArrayDestroy"
            | "hipFreeMipmappedArray"
            | "hipMipmappedArrayDestroy"
            | "hipIpcCloseMemHandle"
            | "hipMemUnmap"
            | "hipModuleUnload"
            | "hipLibraryUnload"
            | "hipDeviceReset"
            | "hipDevicePrimaryCtxReset"
            | "hipLaunchCooperativeKernelMultiDevice"
            | "hipModuleLaunchCooperativeKernelMultiDevice" => {
                vec![Step::Await(Awaited::Everything)]
            }
            _ => Vec::new(),
        }
    }

    /// A launch whose arguments from `events` on are a start and a stop event, or null.
    fn timed_launch(&self, stream: Stream, events: usize) -> Vec<Step> {
        let record = |index| Some(self.word(index)).filter(|&event| event != 0).map(|it| Step::Record(stream, it));
        let (marker, kernel) = (Step::Enqueue(stream, Work::Marker), Step::Enqueue(stream, Work::Kernel));
        [Some(marker), record(events), Some(kernel), record(events + 1)].into_iter().flatten().collect()
    }

    /// What a call that has succeeded has done to streams and events.
    pub(super) fn order_results(&self) -> Vec<Step> {
        let create =
            |is_blocking| self.pointee(0).map(|stream| Step::Create { stream, device: self.device(), is_blocking });
        Vec::from_iter(match self.name {
            "hipStreamCreate" | "hipExtStreamCreateWithCUMask" => create(true),
            "hipStreamCreateWithFlags" | "hipStreamCreateWithPriority" => create(self.word(1) & NON_BLOCKING == 0),
            "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => Some(Step::BeginCapture(self.stream(0))),
            "hipStreamDestroy" => Some(Step::Destroy(self.word(0))),
            "hipStreamEndCapture" => self.pointee(1).map(|graph| Step::Captured(self.stream(0), graph)),
            name if name.starts_with("hipGraphInstantiate") || name == "hipGraphClone" => {
                self.pointee(0).map(|copy| Step::CopyGraph(self.word(1), copy))
            }
            "hipGraphCreate" => self.pointee(0).map(|graph| Step::ForgetGraph(Some(graph))),
            "hipGraphDestroy" | "hipGraphExecDestroy" => Some(Step::ForgetGraph(Some(self.word(0)))),
            "hipGraphExecUpdate" => Some(Step::CopyGraph(self.word(1), self.word(0))),
            "hipGraphDestroyNode" | "hipGraphNodeSetEnabled" => Some(Step::ForgetGraph(None)),
            name if name.contains("SetParams") && !name.contains("Kernel") => Some(Step::ForgetGraph(None)),
            "hipEventDestroy" => Some(Step::DestroyEvent(self.word(0))),
            "hipIpcGetEventHandle" => Some(Step::ShareEvent(self.word(1))),
            "hipIpcOpenEventHandle" => self.pointee(0).map(Step::ShareEvent),
            _ => None,
        })
    }
}
