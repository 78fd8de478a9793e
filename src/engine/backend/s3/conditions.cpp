#include <fmt/core.h>

#include "engine/backend/s3/client.h"

namespace bigdir::s3 {
namespace {

constexpr std::string_view kProbeText = "Shows that this store honours conditional writes.\n";

Result<ConditionSupport> probe(Client& client, uint64_t nonce) {
  RateLimiter limiter;
  const auto is_accepted = [&](const std::string& name, const Version& replaced) -> Result<bool> {
    const Result<Version> put = client.put(name, kProbeText, replaced, client.full_deadline(),
                                           name == kProbeName ? &limiter : nullptr);
    if (put.ok() || put.code() == EEXIST) return put.ok();
    return put.error();
  };
  if (TRY(is_accepted(kProbeName, {})) && TRY(is_accepted(kProbeName, {}))) {
    return Error(ENOTSUP, "it replaced an object that was only to be created");
  }
  // Ceph's gateway sends ETags in quotes, but some releases match them only without.
  for (const bool quotes_etags : {true, false}) {
    client.quote_etags(quotes_etags);
    const Version right = TRY(client.get(kProbeName, std::nullopt, client.full_deadline())).version;
    const Version wrong{fmt::format("\"{:032}\"", 0), right.generation.empty() ? "" : "1"};
    if (TRY(is_accepted(kProbeName, wrong))) {
      return Error(ENOTSUP, "it replaced an object that had changed");
    }
    // A generation is not probed: it has no quotes, and another writer's probe would change it.
    if (!right.generation.empty() || TRY(is_accepted(kProbeName, right))) {
      const std::string absent = fmt::format("{}.{:016x}", kProbeName, nonce);
      if (!TRY(is_accepted(absent, wrong))) return ConditionSupport{};
      (void)client.remove(absent, client.short_deadline());
      return ConditionSupport{.notices_absence = false};
    }
  }
  return Error(ENOTSUP, "it refused a write whose condition held");
}

}  // namespace

Result<ConditionSupport> probe_conditions(Client& client, Environment& environment) {
  Result<ConditionSupport> support = probe(client, environment.random());
  if (support.code() != ENOTSUP) return support;
  (void)client.remove(kProbeName, client.short_deadline());
  return Error(ENOTSUP, fmt::format("this store does not honour conditional writes ({}), so it "
                                    "could not keep two writers apart; it can only be read",
                                    support.error().message()));
}

}  // namespace bigdir::s3
