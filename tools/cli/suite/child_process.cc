#include "podsim/tools/cli/suite/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/support/printout.h"

namespace podsim {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kChunkBytes = 1 << 16;
// How much is kept of output that serves only a message.
constexpr size_t kTailBytes = 4096;
constexpr int kPollMilliseconds = 20;

// `streams` become its standard input, output and error. A `group` of 0 is a new one.
pid_t Spawn(std::vector<std::string> arguments, std::array<int, 3> streams, pid_t group) {
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < 3; ++number) {
    if (streams.at(number) < 0) {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    } else {
      posix_spawn_file_actions_adddup2(&actions, streams.at(number), number);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawnattr_setpgroup(&attributes, group);
  pid_t process = 0;
  const int error = posix_spawnp(&process, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw BadInput(
        Cat("cannot start ", Quoted(arguments[0]), ": ", std::generic_category().message(error)));
  return process;
}

int WaitFor(pid_t process) {
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

void ChildProcess::Descriptor::Reset(int number) {
  if (number_ >= 0) close(number_);
  number_ = number;
}

ChildProcess::Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw BadInput(Cat("cannot make a pipe: ", std::generic_category().message(errno)));
  read.Reset(ends[0]);
  write.Reset(ends[1]);
}

ChildProcess::ChildProcess(const std::vector<std::string>& arguments) {
  // The group's leader waits on a pipe that only podsim holds open. However podsim ends, the pipe
  // closes, and the leader kills the group.
  leader_ = Spawn({"/bin/sh", "-c", "trap '' INT TERM HUP; read -r line; kill -s KILL 0"},
                  {lifeline_.read.get(), -1, -1}, 0);
  try {
    child_ =
        Spawn(arguments, {input_.read.get(), output_.write.get(), errors_.write.get()}, leader_);
  } catch (const BadInput&) {
    lifeline_.write.Reset();
    WaitFor(leader_);
    throw;
  }
  // The input's other end stays open here, so that a write never raises SIGPIPE.
  output_.write.Reset();
  errors_.write.Reset();
  fcntl(input_.write.get(), F_SETFL, O_NONBLOCK);
}

bool ChildProcess::Pump(std::string_view& input, int milliseconds) {
  std::array<pollfd, 3> streams = {{{output_.read.get(), POLLIN, 0},
                                    {errors_.read.get(), POLLIN, 0},
                                    {input.empty() ? -1 : input_.write.get(), POLLOUT, 0}}};
  if (poll(streams.data(), streams.size(), milliseconds) <= 0) return false;
  const auto& [output, errors, to_child] = streams;
  if (to_child.revents != 0) {
    const ssize_t written = write(to_child.fd, input.data(), input.size());
    if (written > 0) input.remove_prefix(written);
  }
  const auto read_from = [](Pipe& pipe, std::string& text) {
    std::array<char, kChunkBytes> chunk;
    const ssize_t got = read(pipe.read.get(), chunk.data(), chunk.size());
    if (got == 0) pipe.read.Reset();
    if (got > 0) text.append(chunk.data(), got);
  };
  if (output.revents != 0) read_from(output_, unread_);
  if (errors.revents != 0) read_from(errors_, error_tail_);
  if (error_tail_.size() > kTailBytes) error_tail_.erase(0, error_tail_.size() - kTailBytes);
  return output.revents != 0 || errors.revents != 0;
}

bool ChildProcess::HasEnded() {
  if (status_) return true;
  int status = 0;
  if (waitpid(child_, &status, WNOHANG) == child_) status_ = status;
  return status_.has_value();
}

bool ChildProcess::TakeLine(std::string& line) {
  if (scanned_ == 0) unread_.erase(0, unread_.find_first_not_of(" \t\r\n"));
  const size_t end = unread_.find('\n', scanned_);
  scanned_ = unread_.size();
  if (end == std::string::npos) return false;
  line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  scanned_ = 0;
  return true;
}

ChildProcess::Event ChildProcess::Exchange(std::string_view input, Seconds timeout,
                                           size_t most_bytes, std::string& line) {
  const Clock::time_point start = Clock::now();
  while (!TakeLine(line)) {
    if (unread_.size() > most_bytes) return Event::kFlooded;
    if (Clock::now() - start > timeout) return Event::kTimedOut;
    // What it has started may hold its output open after it has ended.
    const bool had_ended = HasEnded();
    const bool was_busy = Pump(input, had_ended ? 0 : kPollMilliseconds);
    const bool may_print_more = output_.read.get() >= 0 && (was_busy || !had_ended);
    if (may_print_more) continue;
    if (unread_.empty()) return Event::kEnded;
    unread_ += '\n';
  }
  return Event::kLine;
}

void ChildProcess::Stop(Seconds grace) {
  if (leader_ == 0) return;
  input_.write.Reset();
  std::string_view no_input;
  for (const Clock::time_point start = Clock::now(); !HasEnded() && Clock::now() - start < grace;) {
    Pump(no_input, 1);
    unread_.resize(std::min(unread_.size(), kTailBytes));
  }
  kill(-leader_, SIGKILL);
  if (!status_) {
    // It may have left the group.
    kill(child_, SIGKILL);
    status_ = WaitFor(child_);
  }
  WaitFor(leader_);
  leader_ = 0;
  // A process that left the group could keep the pipes full for ever.
  constexpr int kMostLastReads = 4;
  for (int reads = 0; reads < kMostLastReads; ++reads) {
    if (!Pump(no_input, 0)) break;
  }
}

std::string ChildProcess::DescribeEnd() const {
  const int status = status_.value_or(0);
  return WIFSIGNALED(status)
             ? Cat("was ended by signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")")
             : Cat("exited with status ", WEXITSTATUS(status));
}

std::string ChildProcess::ErrorTail() const {
  constexpr size_t kMostLines = 12;
  const std::string text = PlainText(error_tail_);
  const std::vector<std::string_view> lines = Split(Trim(text), '\n');
  std::string tail;
  for (size_t i = lines.size() - std::min(lines.size(), kMostLines); i < lines.size(); ++i) {
    constexpr size_t kLongest = 300;
    Append(tail, "\n    ", lines[i].size() > kLongest ? "..." : "",
           lines[i].substr(lines[i].size() - std::min(lines[i].size(), kLongest)));
  }
  return tail;
}

}  // namespace podsim
