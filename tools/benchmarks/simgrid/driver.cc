// Runs network workloads on SimGrid 3.32, and prints the simulated time.
//
// usage: podsim_simgrid ring DEVICES BYTES       a ring all-reduce on a switch
//        podsim_simgrid direct X Y Z BYTES       an all-to-all on a torus
//        podsim_simgrid blocking X Y Z ROUNDS    sends and receives on a torus
//
// `blocking` reads a line for each round and device: its receiver, its bytes, and 1 if it sends
// before it receives. The links have the figures of podsim's `switch` and `torus` presets.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <simgrid/kernel/resource/NetworkModelIntf.hpp>
#include <simgrid/s4u.hpp>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace {

namespace s4u = simgrid::s4u;
using simgrid::kernel::routing::NetPoint;
using Hosts = std::vector<s4u::Host*>;
using Mailboxes = std::vector<s4u::Mailbox*>;

constexpr double kBytesASecond = 1e11;
constexpr double kLatencySeconds = 1e-6;
constexpr double kHostSpeed = 1e9;

// What every message carries.
int token;

Hosts BuildSwitch(size_t devices) {
  Hosts hosts;
  s4u::NetZone* zone = s4u::create_star_zone("switch");
  for (size_t device = 0; device < devices; ++device) {
    const std::string id = std::to_string(device);
    hosts.push_back(zone->create_host("host" + id, kHostSpeed)->seal());
    const s4u::Link* link = zone->create_split_duplex_link("link" + id, kBytesASecond)
                                ->set_latency(kLatencySeconds)
                                ->seal();
    zone->add_route(hosts.back()->get_netpoint(), nullptr, nullptr, nullptr,
                    {{link, s4u::LinkInRoute::Direction::UP}}, /*symmetrical=*/true);
  }
  zone->seal();
  return hosts;
}

// SimGrid weighs a flow by the inverse of its route's latency, and podsim weighs all alike. So the
// torus links get no latency, and each route starts with an unshared port that has one link's. A
// latency factor equal to the number of hops then restores the delay.
Hosts BuildTorus(const std::vector<size_t>& sizes) {
  Hosts hosts;
  const auto make_leaf = [&](s4u::NetZone* torus, const std::vector<size_t>& /*coords*/,
                             size_t device) {
    const std::string id = std::to_string(device);
    s4u::NetZone* leaf = s4u::create_star_zone("zone" + id)->set_parent(torus);
    hosts.push_back(leaf->create_host("host" + id, kHostSpeed)->seal());
    s4u::Link* port = leaf->create_link("port" + id, 2 * kBytesASecond);
    port->set_sharing_policy(s4u::Link::SharingPolicy::FATPIPE)
        ->set_latency(kLatencySeconds)
        ->seal();
    NetPoint* host = hosts.back()->get_netpoint();
    leaf->add_route(host, nullptr, nullptr, nullptr, {s4u::LinkInRoute(port)},
                    /*symmetrical=*/false);
    leaf->add_route(nullptr, host, nullptr, nullptr, {}, /*symmetrical=*/false);
    NetPoint* router = leaf->create_router("router" + id);
    leaf->seal();
    return std::pair(leaf->get_netpoint(), router);
  };
  s4u::NetZone* zone =
      s4u::create_torus_zone("torus", nullptr, sizes, {make_leaf, {}, {}}, kBytesASecond, 0,
                             s4u::Link::SharingPolicy::SPLITDUPLEX);
  zone->seal();
  const auto hops = [](double /*bytes*/, const s4u::Host* /*from*/, const s4u::Host* /*to*/,
                       const std::vector<s4u::Link*>& route,
                       const std::unordered_set<s4u::NetZone*>& /*zones*/) {
    return static_cast<double>(route.size() - 1);
  };
  zone->get_network_model()->set_lat_factor_cb(hops);
  return hosts;
}

Mailboxes MakeMailboxes(size_t count) {
  Mailboxes mailboxes;
  for (size_t i = 0; i < count; ++i) mailboxes.push_back(s4u::Mailbox::by_name(std::to_string(i)));
  return mailboxes;
}

void RunRing(const Hosts& hosts, uint64_t bytes) {
  const size_t devices = hosts.size();
  const Mailboxes inboxes = MakeMailboxes(devices);
  for (size_t device = 0; device < devices; ++device) {
    s4u::Actor::create("device", hosts[device], [&, device] {
      for (size_t step = 0; step < 2 * (devices - 1); ++step) {
        int* payload = nullptr;
        const s4u::CommPtr receive = inboxes[device]->get_async(&payload);
        inboxes[(device + 1) % devices]->put(&token, bytes / devices);
        receive->wait();
      }
    });
  }
  s4u::Engine::get_instance()->run();
}

// SimGrid scans an actor's pending messages whenever one ends, so it is faster with a device's
// partners spread over several actors.
void RunAllToAll(const Hosts& hosts, uint64_t bytes) {
  constexpr size_t kPartnersOfAnActor = 16;
  const size_t devices = hosts.size();
  const Mailboxes inboxes = MakeMailboxes(devices);
  const auto exchange = [&](size_t device, size_t first) {
    int* payload = nullptr;
    std::vector<s4u::CommPtr> pending;
    for (size_t distance = first; distance < devices && distance < first + kPartnersOfAnActor;
         ++distance) {
      pending.push_back(inboxes[device]->get_async(&payload));
      pending.push_back(inboxes[(device + distance) % devices]->put_async(&token, bytes / devices));
    }
    for (const s4u::CommPtr& message : pending) message->wait();
  };
  for (size_t device = 0; device < devices; ++device) {
    for (size_t first = 1; first < devices; first += kPartnersOfAnActor)
      s4u::Actor::create("device", hosts[device], [&, device, first] { exchange(device, first); });
  }
  s4u::Engine::get_instance()->run();
}

void RunBlocking(const Hosts& hosts, size_t rounds) {
  struct Send {
    size_t to = 0;
    uint64_t bytes = 0;
    bool is_first = false;
  };
  const size_t devices = hosts.size();
  std::vector<Send> sends(rounds * devices);
  for (Send& send : sends) std::cin >> send.to >> send.bytes >> send.is_first;
  // A mailbox for each round keeps the rounds apart.
  const Mailboxes inboxes = MakeMailboxes(sends.size());
  for (size_t device = 0; device < devices; ++device) {
    s4u::Actor::create("device", hosts[device], [&, device] {
      for (size_t round_start = 0; round_start < sends.size(); round_start += devices) {
        const Send& send = sends[round_start + device];
        s4u::Mailbox* receiver = inboxes[round_start + send.to];
        if (send.is_first) receiver->put(&token, send.bytes);
        inboxes[round_start + device]->get<int>();
        if (!send.is_first) receiver->put(&token, send.bytes);
      }
    });
  }
  s4u::Engine::get_instance()->run();
}

}  // namespace

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  const std::string workload = argc > 1 ? argv[1] : "";
  std::vector<size_t> numbers;
  for (int i = 2; i < argc; ++i) numbers.push_back(std::strtoull(argv[i], nullptr, 10));
  const bool is_on_torus = workload == "direct" || workload == "blocking";
  const bool is_valid =
      is_on_torus ? numbers.size() == 4 : workload == "ring" && numbers.size() == 2;
  if (!is_valid) {
    std::cerr << "usage: podsim_simgrid ring DEVICES BYTES | direct X Y Z BYTES | blocking X Y Z "
                 "ROUNDS\n";
    return 2;
  }

  // Plain max-min sharing with no window, and the fastest contexts.
  std::vector<std::string> options = {argv[0],
                                      "--log=root.thresh:warning",
                                      "--cfg=network/model:CM02",
                                      "--cfg=network/crosstraffic:0",
                                      "--cfg=network/TCP-gamma:1e30",
                                      "--cfg=maxmin/concurrency-limit:-1",
                                      "--cfg=contexts/factory:raw",
                                      "--cfg=contexts/stack-size:32",
                                      "--cfg=contexts/guard-size:0"};
  std::vector<char*> arguments;
  for (std::string& option : options) arguments.push_back(option.data());
  auto count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  const s4u::Engine engine(&count, arguments.data());

  const Hosts hosts =
      is_on_torus ? BuildTorus({numbers[0], numbers[1], numbers[2]}) : BuildSwitch(numbers[0]);
  if (workload == "ring") RunRing(hosts, numbers.back());
  if (workload == "direct") RunAllToAll(hosts, numbers.back());
  if (workload == "blocking") RunBlocking(hosts, numbers.back());
  std::cout << std::fixed << R"({"time_ns": )" << s4u::Engine::get_clock() * 1e9 << "}\n"
            << std::flush;
  // Tearing the platform down is no part of the measurement.
  std::_Exit(0);
}
