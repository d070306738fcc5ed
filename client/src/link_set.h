#pragma once

#include <map>
#include <memory>

#include "link.h"

namespace freshet::client {

// One thread's links, at most one to each server.
class LinkSet {
 public:
  // `config` outlives it.
  explicit LinkSet(const fluss::Configuration& config) : config_(config) {}

  // Connects if need be. A server that could not be reached is left alone for a moment, so that it
  // does not hold up the others.
  Outcome<Link*> To(const Endpoint& server, Deadline deadline) {
    Entry& entry = entries_[server];
    if (entry.link && !(*entry.link)->broken()) return entry.link->get();
    if (entry.link || Steady::now() >= entry.next_try) {
      entry.link = Link::Open(server, config_, deadline);
      entry.next_try = Backoff(0);
    }
    return entry.link.transform([](const auto& link) { return link.get(); });
  }

  // As Link::Await(), and then pumps them all.
  void Pump(Deadline until, int also = -1) {
    std::vector<RpcConnection*> links;
    for (const auto& [server, entry] : entries_) {
      if (entry.link) links.push_back(entry.link->get());
    }
    Link::Await(links, until, also);
    for (RpcConnection* link : links) link->Pump();
  }

 private:
  struct Entry {
    Outcome<std::unique_ptr<Link>> link = Refused("not yet connected");
    Deadline next_try;
  };

  const fluss::Configuration& config_;
  std::map<Endpoint, Entry> entries_;
};

}  // namespace freshet::client
