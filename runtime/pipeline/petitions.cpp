#include "runtime/pipeline/petitions.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "planner/report.hpp"

namespace baton {

using Outcome = Answer::Outcome;

// An asker whose worker has gone asks again through another.
void Petitions::answer(const Asker& asker, Answer answer) {
  answer.asker = asker.id;
  if (recovery_.roster()[asker.via].present) out_.send(asker.via, std::move(answer));
}

void Petitions::take(std::size_t via, const Petition& petition) {
  const Asker asker{via, petition.asker};
  if (petition.what == Petition::For::status) return answer(asker, status());
  try {
    const std::size_t node = cluster_.index_of(Address::parse(petition.node));
    petition.what == Petition::For::retire ? retire(asker, node) : undo(asker, node);
  } catch (const InputError& error) {
    answer(asker, {.outcome = Outcome::bad_input, .text = error.what()});
  } catch (const std::exception& error) {
    answer(asker, {.outcome = Outcome::refused, .text = error.what()});
  }
}

void Petitions::keep(std::size_t node, bool retired) const {
  std::vector<Address> all;
  for (std::size_t other = 0; other < cluster_.nodes.size(); ++other) {
    if (other == node ? retired : recovery_.roster()[other].retired)
      all.push_back(cluster_.nodes[other].address);
  }
  if (list_.write) list_.write(all);
}

void Petitions::retire(const Asker& asker, std::size_t node) {
  if (!recovery_.roster()[node].retired) {
    if (const auto no_fit = recovery_.objection_to_losing(node))
      throw Error("without {}, {}", cluster_.nodes[node].address.text(), no_fit->message);
    keep(node, true);
    recovery_.set_retired(node, true);
  }
  waiting_.push_back({asker, node});
}

void Petitions::undo(const Asker& asker, std::size_t node) {
  const std::string name = cluster_.nodes[node].address.text();
  const bool was_retired = recovery_.roster()[node].retired;
  if (was_retired) {
    keep(node, false);
    recovery_.set_retired(node, false);
  }
  Answer granted = plan_now();
  granted.text = name + (was_retired ? " is no longer retired.\n" : " was not retired.\n");
  answer(asker, std::move(granted));
}

void Petitions::remember(const Note& note) {
  constexpr std::size_t most_events = 20;
  events_.emplace_front(out_.now, note.text);
  if (events_.size() > most_events) events_.pop_back();
}

void Petitions::tell_loading(std::size_t node, const Heartbeat& heartbeat) {
  if (heartbeat.loaded_bytes == heartbeat.bytes_to_load) return;
  for (const Waiting& one : waiting_) {
    answer(one.asker, {.text = cluster_.nodes[node].address.text() + " is loading",
                       .done = heartbeat.loaded_bytes,
                       .total = heartbeat.bytes_to_load});
  }
}

// In an outage there may be no worker to carry an undo, which then only changes the list.
void Petitions::follow_list() try {
  if (!list_.read || !recovery_.outage() || out_.now < next_reading_) return;
  next_reading_ = out_.in(Seconds(1));
  const std::vector<Address> listed = list_.read();
  for (std::size_t node = 0; node < cluster_.nodes.size(); ++node) {
    const bool is_listed =
        std::ranges::any_of(listed, std::bind_front(&Node::is_at, &cluster_.nodes[node]));
    if (recovery_.roster()[node].retired && !is_listed) recovery_.set_retired(node, false);
  }
} catch (const Error&) {
  return;  // whoever damaged it is told so by the next command
}

void Petitions::advance() {
  follow_list();
  std::map<std::size_t, std::string> called_off;
  for (auto& [node, why] : recovery_.take_reinstated()) {
    called_off[node] = "another node has gone meanwhile, and now " + why;
    try {
      keep(node, false);
    } catch (const std::exception& error) {
      out_.note("{}", error.what());
    }
  }
  std::erase_if(waiting_, [&](Waiting& one) {
    const Roster::Member& member = recovery_.roster()[one.node];
    if (!member.retired) {
      const std::string why =
          called_off.contains(one.node) ? called_off[one.node] : "it was undone";
      answer(one.asker, {.outcome = Outcome::refused, .text = "the retirement is off: " + why});
      return true;
    }
    const std::string_view activity = recovery_.activity();
    if (!member.present && activity.empty()) {
      answer(one.asker, plan_now());
      return true;
    }
    if (std::exchange(one.told, activity) != activity && !activity.empty())
      answer(one.asker, {.text = std::string(activity)});
    return false;
  });
}

Answer Petitions::plan_now() const {
  Plan plan = recovery_.plan();
  const Roster& roster = recovery_.roster();
  std::erase_if(plan.standbys, [&](const Standby& one) { return !roster[one.stage.node].present; });
  const std::vector<UnusedNode> planned = std::exchange(plan.unused, {});
  for (std::size_t node = 0; node < roster.size(); ++node) {
    if (work_of(plan, node) != nullptr || standby_of(plan, node) != nullptr) continue;
    const Address& address = cluster_.nodes[node].address;
    const auto known = std::ranges::find(planned, address, &UnusedNode::address);
    std::string reason = known != planned.end() ? known->reason : "it can back no stage";
    if (!roster[node].present) reason = roster[node].retired ? "retired" : "absent";
    plan.unused.push_back({address, std::move(reason)});
  }
  const auto& priced = recovery_.succession();
  return {.outcome = Outcome::granted,
          .text = plan_table(plan),
          .json = priced ? plan_json(priced->model, priced->workload, plan) : "{}\n"};
}

Answer Petitions::status() const {
  std::vector<std::string> retired;
  for (std::size_t node = 0; node < cluster_.nodes.size(); ++node) {
    if (recovery_.roster()[node].retired) retired.push_back(cluster_.nodes[node].address.text());
  }
  const char* running = recovery_.is_routed() ? "serving" : "recovering";
  const char* state = recovery_.outage() ? "down" : running;
  const std::string detail = recovery_.outage().value_or(std::string(recovery_.activity()));
  std::string text =
      fmt::format("coordinator: {}{}{}\n", state, detail.empty() ? "" : ": ", detail);
  if (!retired.empty()) text += fmt::format("retired: {}\n", fmt::join(retired, ", "));
  using Json = nlohmann::ordered_json;
  Json json{{"state", state},
            {"detail", detail},
            {"retired", retired},
            {"standbys", Json::array()},
            {"events", Json::array()}};
  for (const auto& [stage, backs] : recovery_.plan().standbys) {
    if (recovery_.roster()[stage.node].present)
      json["standbys"].push_back({{"addr", stage.address.text()}, {"backs", backs.text()}});
  }
  for (const auto& [time, line] : events_)
    json["events"].push_back({{"seconds_ago", Seconds(out_.now - time).count()}, {"text", line}});
  return {.outcome = Outcome::granted,
          .text = std::move(text),
          .json = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

}  // namespace baton
