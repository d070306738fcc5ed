#include "backup/transfer.h"
#include "cdc/secrets.h"
#include "server/http_routes.h"
#include "stream/secrets.h"

namespace freshet {

Status ServeBackup(Node& node, const Identity& who, HttpExchange& exchange) {
  // It has every row, and the verifiers of logins' passwords.
  TRY(node.access().Check(who, Operation::kAll, Resource::Cluster()));
  const size_t limit = std::min(backup::kMaxManifestBytes, node.storage().budget.largest_item());
  std::optional<std::string> body = TRY(ReadBody(exchange, limit));
  if (!body)
    return Fail(Errc::kTooLarge,
                "the last backup's list of files is over the limit of {} bytes, which grows with "
                "server.memory",
                limit);
  const auto borrowed = node.row_keeper().Borrow(4 * body->size() + 3 * backup::kMaxPieceBytes);
  const auto earlier = backup::Manifest::Decode(*std::exchange(body, std::nullopt), "the request");
  if (!earlier) return Fail(Errc::kMalformed, "{}", earlier.error().message);
  backup::Image image =
      TRY(backup::Image::Take({node, node.peers(), node.transactions()}, *earlier));
  TRY(stream::WithholdSecrets(image.meta()));
  TRY(cdc::WithholdSecrets(image.meta()));
  // An error may quote an expression that has just been withheld.
  std::erase_if(image.meta(), [](const auto& entry) {
    return entry.first.starts_with(job::StatusStore::kPrefix);
  });
  constexpr std::string_view kBytes = "application/octet-stream";
  TRY(exchange.Stream(kBytes, ""));
  const Status sent = backup::SendImage(
      image, *earlier, [&](std::string_view bytes) { return exchange.Stream(kBytes, bytes); });
  exchange.EndStream(TrailersOf(sent));
  return {};
}

}  // namespace freshet
