"""Doris's date functions in a load's expressions. Most cases are those of Doris's manual."""

import datetime as dt

import pytest

from tests.refusals import load_error

SECONDS = "1196440219"
EVERY = "%a %b %c %D %d %e %f %H %h %I %i %j %k %l %M %m %p %r %S %s %T %W %w %Y %y %% %-"


def computed(db, expression, text, kind="STRING", **headers):
    db.sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t (v {kind})")
    db.load("t", f"{text}\t0", columns=f"x, unused, v = {expression}", **headers)
    return db.value("FROM t")


@pytest.mark.parametrize(
    ("expression", "text", "expected"),
    [
        ("from_unixtime(x)", SECONDS, "2007-12-01 00:30:19"),
        ("from_unixtime(x, 'yyyy-MM-dd HH:mm:ss')", SECONDS, "2007-12-01 00:30:19"),
        ('from_unixtime(x, "yyyy-MM-dd")', SECONDS, "2007-12-01"),
        ("from_unixtime(x / 1000, 'yyyyMMdd')", SECONDS + "123", "20071201"),
        ("from_unixtime(x, '%s.%f')", SECONDS + ".1234567", "19.123457"),
        ("from_unixtime(x, '%s.%n')", SECONDS + ".123456789", "19.123456789"),
        ("from_unixtime(x)", "", None),
        (
            f"date_format(x, '{EVERY}')",
            "2009-10-02 22:03:04.5",
            "Fri Oct 10 2nd 02 2 500000 22 10 10 03 275 22 10 October 10 PM 10:03:04 PM 04 04"
            " 22:03:04 Friday 5 2009 09 % -",
        ),
        ("date_format(x, '%X %V %D %l %k')", "19990101", "1998 52 1st 12 0"),
        ("date_format(x, 'yyyy-MM-dd')", "2024-01-31T20:00:00Z", "2024-02-01"),
        ("str_to_date(x, 'yyyy-MM-dd HH:mm:ss')", "2025-01-23 12:34:56", "2025-01-23 12:34:56"),
        ("str_to_date(x, 'yyyyMMdd')", "20230713", "2023-07-13"),
        ("str_to_date(x, '%X%V %W')", "200442 Monday", "2004-10-18"),
        ("str_to_date(x, '%b %d %Y %r')", "Oct 5 2023 3:45:00 PM", "2023-10-05 15:45:00"),
        ("str_to_date(x, '%M %D, %y')", "march 3rd, 69", "2069-03-03"),
        ("str_to_date(x, '%Y%.%j')", "2024--060", "2024-02-29"),
        (
            "str_to_date(x, '%Y-%m-%d %T.%f')",
            "2023-07-13 1:2:3.789 (GMT)",
            "2023-07-13 01:02:03.789",
        ),
        ("str_to_date(x, '%Y-%m-%d %H:%i')", "2023-07-13", "2023-07-13 00:00:00"),
        ("nvl(try(str_to_date(x, 'yyyyMMdd')), '2000-01-01')", "never", "2000-01-01"),
        ("date_format(x, '%H %n')", "2024-07-01 12:00:00.000000001 Europe/Paris", "18 000000001"),
        ("to_date(x)", "20240131235959", "2024-01-31"),
        ("dayofweek(x) || weekday(x)", "2024-01-07", "16"),
        ("concat_ws(' ', week(x), week(x, 3), yearweek(x))", "2021-01-01", "0 53 202052"),
        ("microsecond(x)", "2024-01-07 10:20:30.000123", "123"),
    ],
)
def test_a_function_gives_what_it_does_in_doris(db, expression, text, expected):
    assert computed(db, expression, text, timezone="Asia/Shanghai") == expected


@pytest.mark.parametrize(
    ("expression", "text", "expected"),
    [
        ("unix_timestamp(x)", "2007-11-30 10:30:19.9", 1196389819),
        ("unix_timestamp(x, '%Y-%m-%d %H:%i-%s')", "2007-11-30 10:30-19", 1196389819),
        ("unix_timestamp(x) * 1000", "2015-11-13 10:20:19.123", 1447381219123),
        ("CAST(unix_timestamp(x) AS BIGINT) * 10", "2007-11-30 10:30:19.9", 11963898190),
        ("unix_timestamp() - unix_timestamp(now()) > -2", "any", 1),
    ],
)
def test_unix_timestamp_takes_each_of_its_forms(db, expression, text, expected):
    assert computed(db, expression, text, "BIGINT", timezone="+08:00") == expected


@pytest.mark.parametrize(
    ("expression", "text", "cause"),
    [
        ("from_unixtime(x, 'yyyy/MM/dd')", SECONDS, "is not a date pattern"),
        ("from_unixtime(x, '%B')", SECONDS, 'cannot have "%B"'),
        ("from_unixtime(x)", SECONDS + "000", "beyond the years"),
        ("str_to_date(x, '%Y-%m-%d')", "2023/01/01", "not a date in the pattern"),
        ("str_to_date(x, '%Y-%m-%d')", "2023-02-29", "not a date in the pattern"),
    ],
)
def test_what_is_no_date_or_no_pattern_is_refused(db, expression, text, cause):
    with load_error(cause):
        computed(db, expression, text)


def test_weeks_are_written_and_read_around_each_new_year(db):
    days = [
        dt.date(year, 1, 1) + dt.timedelta(n) for year in range(2000, 2029) for n in range(-7, 8)
    ]
    rows = db.sql(f"""
        SELECT date_format(day, '%U %x %v'), [
          to_date(str_to_date(date_format(day, pattern), pattern)) = day
          FOR pattern IN ['%Y %U %w', '%Y %u %a', '%X %V %W', '%x %v %w']]
        FROM unnest({[str(day) for day in days]}::DATE[]) AS days(day) ORDER BY day""")
    assert rows == [[day.strftime("%U %G %V"), [True] * 4] for day in days]
