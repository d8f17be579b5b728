#include "podsim/tools/opencl/command_stream.h"

#include <utility>

namespace podsim::opencl {

CommandStream::CommandStream(Context& context, cl_command_queue queue)
    : context_(context), queue_(queue), ender_([this] { EndCommands(); }) {}

CommandStream::~CommandStream() {
  {
    const std::lock_guard lock(context_.mutex);
    is_closing_ = true;
  }
  context_.changed.notify_all();
  ender_.join();
}

absl::Status CommandStream::Enqueue(const std::shared_ptr<Command>& command, const char* call,
                                    const Issue& issue) {
  const std::lock_guard in_order(enqueuing_);
  std::unique_lock lock(context_.mutex);
  // It is listed first, as it may run before `issue` returns.
  command->stream = this;
  command->status = error_;
  pending_.push_back(command);
  lock.unlock();
  cl_event event = nullptr;
  const cl_int issued = issue(queue_.get(), &event);
  // A command need not start before a flush, and another queue may wait only for a flushed one.
  const cl_int flushed = issued == CL_SUCCESS ? clFlush(queue_.get()) : CL_SUCCESS;
  lock.lock();
  context_.changed.notify_all();
  if (issued != CL_SUCCESS) {
    pending_.pop_back();
    return StatusOf(issued, call);
  }
  command->event.reset(event);
  ++enqueued_;
  FailFrom(*command, StatusOf(flushed, "clFlush"));
  if (command->awaited != nullptr) {
    if (!command->awaited->has_ended) command->awaited->waiters.push_back(command);
    FailFrom(*command, command->awaited->status);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Command>> CommandStream::Mark(Done done) {
  auto command = std::make_shared<Command>(Command{.done = std::move(done)});
  PODSIM_RETURN_IF_ERROR(
      Enqueue(command, "clEnqueueMarkerWithWaitList", [](cl_command_queue queue, cl_event* event) {
        return clEnqueueMarkerWithWaitList(queue, 0, nullptr, event);
      }));
  return command;
}

absl::Status CommandStream::Wait(const std::shared_ptr<Command>& marker) {
  return Enqueue(std::make_shared<Command>(Command{.awaited = marker}),
                 "clEnqueueBarrierWithWaitList", [&](cl_command_queue queue, cl_event* event) {
                   cl_event awaited = marker->event.get();
                   return clEnqueueBarrierWithWaitList(queue, 1, &awaited, event);
                 });
}

absl::Status CommandStream::Synchronize() {
  if (std::this_thread::get_id() == ender_.get_id())
    return Refuse(Reason::kMisuse, "a callback must not block, but calls Synchronize");
  std::unique_lock lock(context_.mutex);
  context_.changed.wait(lock, [this, target = enqueued_] { return ended_ >= target; });
  return std::exchange(error_, absl::OkStatus());
}

void CommandStream::Cancel(const absl::Status& why) {
  const std::lock_guard lock(context_.mutex);
  for (const std::shared_ptr<Command>& command : pending_) FailFrom(*command, why);
}

void CommandStream::Run(Command& command, const std::function<absl::Status()>& body) {
  std::unique_lock lock(context_.mutex);
  if (!command.status.ok()) return;
  lock.unlock();
  const absl::Status status = body();
  lock.lock();
  FailFrom(command, status);
}

// Fails `first`, the commands after it on its stream, and in turn those that wait for any of them.
void CommandStream::FailFrom(const Command& first, const absl::Status& why) {
  if (why.ok() || first.has_ended || !first.status.ok()) return;
  first.stream->error_.Update(why);
  bool is_reached = false;
  for (const std::shared_ptr<Command>& command : first.stream->pending_) {
    is_reached = is_reached || command.get() == &first;
    if (!is_reached) continue;
    command->status.Update(why);
    const auto waiters = std::exchange(command->waiters, {});
    for (const std::weak_ptr<Command>& waiter : waiters) {
      if (const std::shared_ptr<Command> waiting = waiter.lock()) FailFrom(*waiting, why);
    }
  }
}

// The stream's own thread. It waits for each command in order, and calls its callback unlocked.
void CommandStream::EndCommands() {
  std::unique_lock lock(context_.mutex);
  while (true) {
    context_.changed.wait(
        lock, [&] { return pending_.empty() ? is_closing_ : pending_.front()->event != nullptr; });
    if (pending_.empty()) return;
    std::shared_ptr<Command> command = pending_.front();
    lock.unlock();
    // Unlike a query of the event's status, this makes the command's writes visible to the host.
    cl_event event = command->event.get();
    const cl_int waited = clWaitForEvents(1, &event);
    lock.lock();
    // So that an event is never seen done before one that it waited for.
    context_.changed.wait(
        lock, [&] { return command->awaited == nullptr || command->awaited->has_ended; });
    FailFrom(*command, StatusOf(waited, "clWaitForEvents"));
    command->has_ended = true;
    pending_.pop_front();
    lock.unlock();
    if (command->done) command->done(command->status);
    command->done = nullptr;
    command->keeps_alive = nullptr;
    command = nullptr;
    lock.lock();
    ++ended_;
    context_.changed.notify_all();
  }
}

}  // namespace podsim::opencl
