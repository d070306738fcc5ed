#include "cdc/definition.h"

#include "catalog/stored_value.h"

namespace freshet::cdc {
namespace {

constexpr uint32_t kDefinitionVersion = 1;

}  // namespace

std::string Definition::Encode() const {
  std::string stored = NewValue(kDefinitionVersion);
  for (const std::string* text : {&name, &id, &owner.user, &owner.host, &file})
    PutSized(stored, *text);
  PutVarint(stored, owner.trusted ? 1 : 0);
  Put<DesiredState>(stored, desired_state);
  for (const auto& [variable, value] : variables) {
    PutSized(stored, variable);
    PutSized(stored, value);
  }
  return stored;
}

Result<Definition> Definition::Decode(std::string_view stored) {
  Definition it;
  TRY(ReadValue("a pipeline's definition", kDefinitionVersion, stored, [&](ByteReader& in) {
    for (std::string* text : {&it.name, &it.id, &it.owner.user, &it.owner.host, &it.file})
      *text = in.Sized();
    it.owner.trusted = in.Varint() != 0;
    it.desired_state = in.Get<DesiredState>();
    while (!in.rest().empty()) {
      const std::string variable(in.Sized());
      it.variables[variable] = in.Sized();
    }
  }));
  return it;
}

Result<Spec> Definition::Parse() const {
  return Spec::Parse(file, [&](const std::string& variable) {
    return variables.contains(variable) ? std::optional(variables.at(variable)) : std::nullopt;
  });
}

}  // namespace freshet::cdc
