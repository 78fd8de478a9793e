#include "engine/backend/s3/conditions.h"

#include <fmt/core.h>

namespace bigdir::s3 {
namespace {

constexpr char kProbeName[] = "bigdir.probe";
constexpr std::string_view kProbeText = "Shows that this store honours conditional writes.\n";

class Probe {
 public:
  explicit Probe(Client& client) : client_(client) {}

  Result<ConditionSupport> run(uint64_t nonce) {
    if (TRY(is_accepted(kProbeName, {})) && TRY(is_accepted(kProbeName, {}))) {
      return Error(ENOTSUP, "it replaced an object that was only to be created");
    }
    // Ceph's gateway sends ETags in quotes, but some releases match them only without.
    for (const bool quotes_etags : {true, false}) {
      client_.quote_etags(quotes_etags);
      const Version right =
          TRY(client_.get(kProbeName, std::nullopt, client_.full_deadline())).version;
      const Version wrong{fmt::format("\"{:032}\"", 0), right.generation.empty() ? "" : "1"};
      if (TRY(is_accepted(kProbeName, wrong))) {
        return Error(ENOTSUP, "it replaced an object that had changed");
      }
      // A generation is not probed: it has no quotes, and another writer's probe would change it.
      if (!right.generation.empty() || TRY(is_accepted(kProbeName, right))) {
        const std::string absent = fmt::format("{}.{:016x}", kProbeName, nonce);
        if (!TRY(is_accepted(absent, wrong))) return ConditionSupport{};
        (void)client_.remove(absent, client_.short_deadline());
        return ConditionSupport{.notices_absence = false};
      }
    }
    return Error(ENOTSUP, "it refused a write whose condition held");
  }

 private:
  Result<bool> is_accepted(const std::string& name, const Version& replaced) {
    const Result<Version> put = client_.put(name, kProbeText, replaced, client_.full_deadline(),
                                            name == kProbeName ? &limiter_ : nullptr);
    if (put.ok() || put.code() == EEXIST) return put.ok();
    return put.error();
  }

  Client& client_;
  RateLimiter limiter_;
};

}  // namespace

Result<ConditionSupport> probe_conditions(Client& client, Environment& environment) {
  Result<ConditionSupport> support = Probe(client).run(environment.random());
  if (support.code() != ENOTSUP) return support;
  (void)client.remove(kProbeName, client.short_deadline());
  return Error(ENOTSUP, fmt::format("this store does not honour conditional writes ({}), so it "
                                    "could not keep two writers apart; it can only be read",
                                    support.error().message()));
}

}  // namespace bigdir::s3
