#include "ops/archive/cpio_links.h"

namespace bigdir::ops {

Status CpioLinks::add(Member member, SendFile send_file) {
  const auto known =
      files_.try_emplace(std::string(member.link_to.empty() ? member.path : member.link_to)).first;
  File& file = known->second;
  // A later, different file may reuse the path.
  if (member.link_to.empty() && (!file.sent_as.empty() || file.is_damaged)) file = {};
  file.attr = member.attr;
  ++file.links_seen;
  if (file.sent_as.empty() && member.attr.size > 0) {
    member.link_to = {};
    file.is_damaged = !TRY(send_file(member));
    if (!file.is_damaged) file.sent_as = member.path;
  } else {
    file.waiting.emplace_back(member.path);
  }
  if (file.sent_as.empty()) return {};
  TRY(send_links(file));
  if (file.links_seen >= member.attr.links) files_.erase(known);
  return {};
}

Status CpioLinks::finish() {
  for (auto& [first_name, file] : std::exchange(files_, {})) {
    if (!file.sent_as.empty() || file.is_damaged) continue;
    file.sent_as = std::move(file.waiting.back());
    file.waiting.pop_back();
    TRY(sink_.add({.path = file.sent_as, .attr = file.attr}));
    TRY(send_links(file));
  }
  return {};
}

Status CpioLinks::send_links(File& file) {
  for (const std::string& path : std::exchange(file.waiting, {})) {
    TRY(sink_.add({.path = path, .attr = file.attr, .link_to = file.sent_as}));
  }
  return {};
}

}  // namespace bigdir::ops
