//! The host code that a test can name as its `routine`.

mod contexts;
mod events;
mod groups;
mod images;
mod math;
mod memory;
mod programs;
mod queues;
mod threads;

use farm_spec::suite::Routine;

use super::host::{Host, Outcome};
use crate::protocol::Phase;
use crate::worker::channel::announce;
use crate::worker::support::needs_opencl_1_2;

pub fn run(host: &Host, routine: &Routine) -> Outcome {
    announce(Phase::Run);
    if routine.needs_opencl_1_2() {
        needs_opencl_1_2(host.session)?;
    }
    // Macros hide the kernels that the device need not be able to build.
    let mut program = host.program.clone();
    let lacking = [
        ("NO_VOLUMES", !images::has_volumes(host)),
        ("SMALL_GROUPS", groups::has_small_groups(host)),
    ];
    let lacking = lacking.into_iter().filter(|(_, holds)| *holds);
    program.defines.extend(lacking.map(|(name, _)| (name.into(), 1.into())));
    let host = &Host { program: &program, ..*host };
    match routine {
        Routine::Accuracy(accuracy) => math::accuracy(host, accuracy),
        Routine::LargestGroup { dimensions, limit } => {
            groups::largest_group(host, *dimensions, *limit)
        }
        Routine::LongestAxes => groups::longest_axes(host),
        Routine::OversizedGroup => groups::oversized_group(host),
        Routine::GlobalOffset => groups::global_offset(host),
        Routine::RequiredGroupSize => groups::required_group_size(host),
        Routine::AllLocalMemory => groups::all_local_memory(host),
        Routine::OutOfOrderChain => queues::out_of_order_chain(host),
        Routine::OutOfOrderDiamond => queues::out_of_order_diamond(host),
        Routine::OutOfOrderBarrier => queues::out_of_order_barrier(host),
        Routine::OutOfOrderMarker => queues::out_of_order_marker(host),
        Routine::TwoQueues => queues::two_queues(host),
        Routine::NonBlockingTransfers => queues::non_blocking_transfers(host),
        Routine::ArgumentsAtEnqueue => queues::arguments_at_enqueue(host),
        Routine::ProfilingOrder => queues::profiling_order(host),
        Routine::UserEventHolds => events::user_event_holds(host),
        Routine::UserEventsReversed => events::user_events_reversed(host),
        Routine::UserEventFails => events::user_event_fails(host),
        Routine::UserEventFromThread => events::user_event_from_thread(host),
        Routine::CallbacksOnce => events::callbacks_once(host),
        Routine::CallbackAfterCompletion => events::callback_after_completion(host),
        Routine::CallbackSetsUserEvent => events::callback_sets_user_event(host),
        Routine::DestructorCallbacks => events::destructor_callbacks(host),
        Routine::MapOnSharedQueue => threads::map_on_shared_queue(host),
        Routine::MapOnOwnQueues => threads::map_on_own_queues(host),
        Routine::MapOutOfOrder => threads::map_out_of_order(host),
        Routine::LaunchFromThreads => threads::launch_from_threads(host),
        Routine::BuildFromThreads => threads::build_from_threads(host),
        Routine::SubBufferInKernel => memory::sub_buffer_in_kernel(host),
        Routine::SubBufferCopy => memory::sub_buffer_copy(host),
        Routine::SubBufferMap => memory::sub_buffer_map(host),
        Routine::SubBufferMisaligned => memory::sub_buffer_misaligned(host),
        Routine::ReadRectangle => memory::read_rectangle(host),
        Routine::WriteRectangle => memory::write_rectangle(host),
        Routine::CopyRectangle => memory::copy_rectangle(host),
        Routine::FillPatterns => memory::fill_patterns(host),
        Routine::HostPointer => memory::host_pointer(host),
        Routine::ImageRead => images::image_read(host),
        Routine::ImageWrite => images::image_write(host),
        Routine::ImageVolume => images::image_volume(host),
        Routine::ImageArray => images::image_array(host),
        Routine::ImageEdges => images::image_edges(host),
        Routine::ImageLinearFilter => images::image_linear_filter(host),
        Routine::ImageCopy => images::image_copy(host),
        Routine::ImageFill => images::image_fill(host),
        Routine::ImageToBuffer => images::image_to_buffer(host),
        Routine::LinkUnits => programs::link_units(host),
        Routine::LinkLibrary => programs::link_library(host),
        Routine::LinkHeader => programs::link_header(host),
        Routine::LinkUnresolved => programs::link_unresolved(host),
        Routine::BinaryRoundTrip => programs::binary_round_trip(host),
        Routine::BinaryInNewContext => programs::binary_in_new_context(host),
        Routine::BinaryOfObject => programs::binary_of_object(host),
        Routine::BinaryInvalid => programs::binary_invalid(host),
        Routine::ContextsInTurn => contexts::contexts_in_turn(host),
        Routine::ContextsAtOnce => contexts::contexts_at_once(host),
        Routine::ContextsFromThreads => contexts::contexts_from_threads(host),
        Routine::ContextReleasedFirst => contexts::context_released_first(host),
        Routine::QueuesInTurn => contexts::queues_in_turn(host),
    }
}
