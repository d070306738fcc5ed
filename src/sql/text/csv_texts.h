#pragma once

#include <string>
#include <string_view>

// Text as the CSV of a result spells it, so that no spreadsheet runs it and a load gets it back.
//
// A formula is guarded: it is quoted, with an apostrophe in front. Other programs quote either all
// texts or only those that need it, so the needless quotes tell a guard from a real apostrophe.
// Where a text needs its quotes anyway, a word joiner (U+2060) after the apostrophe does that.
namespace freshet {

// `alone` says that the text is the only field of its row.
void AppendCsvText(std::string_view text, bool alone, bool guard, std::string& out);
// Whether AppendCsvText() would have put quotes around this content of a field.
bool IsQuotedByFreshet(std::string_view content, bool alone);
// The text that a quoted field with this content stands for.
std::string_view WithoutGuard(std::string_view content);

// Whether it is several bytes as PostgreSQL writes them: \x and then only hexadecimal digits.
bool IsPostgresBytes(std::string_view text);

}  // namespace freshet
