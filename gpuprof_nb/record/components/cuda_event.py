from gpuprof_nb.model.schema import SpanKind
from gpuprof_nb.record.components.base import Component
from gpuprof_nb.record.cuda import driver
from gpuprof_nb.record.native import core


class CudaEvent(Component):
    name = "cuda_event"
    description = "Regions and labelled kernels, timed by CUDA events on the current stream."

    def unavailable(self) -> str | None:
        return None if driver.gpu_present() else driver.NO_GPU

    def start(self) -> None:
        core.set_stream_reader(driver.current_stream)

    def drain(self) -> None:
        session = self.session
        if "gpu_trace" not in session.running and driver.devices_in_use():
            # A last pair to wait for: a statement that created the context has none.
            core.close_span(core.open_span(SpanKind.STATEMENT, "0"))
            session.drained_work = True
        # If the recording launched nothing, its events are behind older work that is not its own.
        if session.drained_work:
            self.wait(lambda timeout_ns: core.events_collect(timeout_ns) == 0)

    def stop(self) -> None:
        core.set_stream_reader(None)
        core.events_release()
