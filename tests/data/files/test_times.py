import pandas as pd
import pytest
from support import read

from nf_exorobust import fill_holes, read_series
from nf_exorobust.data.files import Question

BERLIN, LONDON, CHICAGO = "Europe/Berlin", "Europe/London", "America/Chicago"
HOURS = pd.date_range("2024-01-12", periods=60, freq="h")
DAYS = pd.date_range("2024-01-01", periods=45)
WEEKS = pd.date_range("2020-11-02", periods=20, freq="7D")  # 2020 has 53
MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS")
QUARTERS = pd.date_range("2021-01-01", periods=9, freq="QS")
HOUR = pd.Timedelta("1h")


def table(header, cells):
    return [f"{header},y", *(f"{cell},{number}" for number, cell in enumerate(cells))]


def spelt(times, pattern):
    return [pattern(time) if callable(pattern) else time.strftime(pattern) for time in times]


def assert_rows(df, times):
    assert list(df["ds"]) == list(times) and list(df["y"]) == list(range(len(times)))
    assert list(df) == ["unique_id", "ds", "y"] and df["ds"].dtype == "datetime64[us]"


SPELLINGS = [
    ("date", DAYS, "%a %d/%m/%Y"),
    ("date", DAYS[:10], "%a %d/%m/%Y"),  # the weekday alone says which comes first
    ("date", DAYS, '"%A, %B %d, %Y"'),
    ("date", DAYS, "%d-%b-%y"),
    ("date", DAYS, lambda time: time.strftime("%d-%b-%Y").upper()),
    ("date", DAYS, "%d/%m/%y"),
    ("date", DAYS, "%Y%m%d"),
    ("date", DAYS, "%Y\u5e74%m\u6708%d\u65e5"),
    ("date", DAYS, lambda time: (time - pd.Timestamp("1899-12-30")).days),
    ("date", MONTHS, lambda time: time.strftime("%d. %B %Y").replace("March", "März").replace("October", "Okt.")),
    ("date", WEEKS, lambda time: f"{time:%d.%m.%Y} - {time + pd.Timedelta(days=6):%d.%m.%Y}"),
    ("date", WEEKS, lambda time: str(time.to_period("W"))),
    ("date", pd.date_range("1960-01-01", periods=70, freq="YS"), "%Y-%m-%d"),
    ("date", pd.date_range("1960-01-15", periods=9000), "%d/%m/%y"),
    ("week", WEEKS, "%G-W%V"),
    ("week", WEEKS, "%G%V"),
    ("year,week", WEEKS, "%G,%V"),
    ("month", MONTHS, "%b-%y"),
    ("month", MONTHS, "%B %Y"),
    ("month", MONTHS, "%Y%m"),
    ("month", MONTHS, "%m/%Y"),
    ("month", MONTHS, "%m.%Y"),
    ("period", MONTHS, "%YM%m"),
    ("Year,Month", MONTHS, "%Y,%B"),
    ("quarter", QUARTERS, lambda time: f"{time.year}-Q{time.quarter}"),
    ("year,quarter", QUARTERS, lambda time: f"{time.year},Q{time.quarter}"),
    ("year", pd.date_range("2001-01-01", periods=12, freq="YS"), "%Y"),
    ("YEAR,DOY", DAYS, "%Y,%j"),
    ("YEAR,MO,DY,HR", HOURS, lambda time: f"{time.year},{time.month},{time.day},{time.hour}"),
    ("Year,Month,Day,Hour,Minute", pd.date_range("2024-01-01", periods=99, freq="30min"), "%Y,%m,%d,%H,%M"),
    ("MESS_DATUM", HOURS, "%Y%m%d%H"),
    ("stamp", HOURS, "%Y%m%d%H%M"),
    ("time", HOURS, "%Y%m%d:%H%M"),
    ("time", HOURS, "%Y%m%dT%H%M%SZ"),
    ("period", HOURS, "%Y-%m-%dT%H"),
    ("time", HOURS, "%d.%m.%Y %H.%M"),
    ("time", HOURS, lambda time: f"{time.month}/{time.day}/{time.year} {time:%I:%M:%S %p}"),
    ("time", HOURS, lambda time: time.strftime("%d/%m/%Y %H:%M").removesuffix(" 00:00")),
    ("time", HOURS, lambda time: f"{time:%Y-%m-%d %H:%M}-{time + HOUR:%H:%M}"),
    ("time", HOURS, lambda time: f"{time:%d.%m.%Y %H:%M} - {time + HOUR:%d.%m.%Y %H:%M}"),
    ("time", HOURS, lambda time: f"{time:%Y-%m-%dT%H:%MZ}/{time + HOUR:%Y-%m-%dT%H:%MZ}"),
    ("time", HOURS, lambda time: f"{time + HOUR:%Y-%m-%d %H:%M} UTC+01:00"),
    ("time", HOURS, lambda time: f"{time - 5 * HOUR:%Y-%m-%d %H:%M}-05:00"),
    ("time", HOURS, lambda time: f"{time - 5 * HOUR:%m/%d/%Y %H:%M} EST"),
    ("Time (UTC+10)", HOURS, lambda time: f"{time + 10 * HOUR:%Y/%m/%d %H:%M}"),
    ("Hour Ending", HOURS + HOUR, lambda time: f"{time - HOUR:%m/%d/%Y} {(time - HOUR).hour + 1:02}:00"),
    ("date,hour", HOURS, lambda time: f"{time:%Y-%m-%d},{time.hour}"),
    ("date,HE", HOURS + HOUR, lambda time: f"{time - HOUR:%Y-%m-%d},{(time - HOUR).hour + 1}"),
    ("date,hours", HOURS, lambda time: f"{time:%Y-%m-%d},{time:%H} - {time + HOUR:%H}"),
    ("date,time", HOURS, lambda time: f"{time:%Y-%m-%d},{100 * time.hour}"),
    ("Date,Time", HOURS, "%F,%H.%M.%S"),
    ("time", HOURS, lambda time: f"{time - 4 * HOUR:%m/%d/%Y %I %p} EDT".replace("AM", "a.m.").replace("PM", "p.m.")),
    ("time (UTC + 5.5)", HOURS, lambda time: time + 5.5 * HOUR),
    ("time UTC\u22125", HOURS, lambda time: time - 5 * HOUR),
    ("INTERVALSTARTTIME_GMT,INTERVALENDTIME_GMT", HOURS, lambda time: f"{time},{time + HOUR}"),
    ("Date", MONTHS, "%Y.%m"),
    ("ts", HOURS, lambda time: int(time.timestamp())),
    ("timestamp", HOURS, lambda time: int(time.timestamp()) * 1000),
    ("from,to", HOURS, lambda time: f"{time},{time + HOUR}"),
    ("date,datetime", HOURS, "%Y-%m-%d,%Y-%m-%d %H:%M"),
    ("exported,when", DAYS, "2024-06-30,%Y-%m-%d"),
    ("local,when", HOURS, lambda time: f"{time + HOUR:%Y-%m-%d %H:%M},{time:%Y-%m-%dT%H:%M}Z"),
]


@pytest.mark.parametrize(
    ("header", "times", "pattern"), SPELLINGS, ids=[f"{n}-{row[0]}" for n, row in enumerate(SPELLINGS)]
)
def test_spellings_of_time(header, times, pattern):
    assert_rows(read(table(header, spelt(times, pattern))), times)


@pytest.mark.parametrize("first", [0, 1, 1990, 45_000, 202_290, 1_700_000_000])
def test_a_counter_stays_a_counter(first):
    steps = list(range(first, first + 60))
    assert read(table("ds", steps))["ds"].tolist() == steps


@pytest.mark.parametrize(
    ("header", "times", "pattern", "option", "setting"),
    [
        ("date", DAYS[:10], "%d/%m/%Y", "dayfirst", True),
        ("date", MONTHS, "%m/%d/%Y", "dayfirst", False),
        ("date", DAYS[:31], "%y-%m-%d", "time_format", "%y-%m-%d"),
        ("date", pd.date_range("2001-01-01", periods=31, freq="YS"), "%b-%y", "time_format", "%b-%y"),
        ("date", HOURS, "%a %b %d %H:%M:%S %Y", "time_format", "%a %b %d %H:%M:%S %Y"),
        ("issued,valid", DAYS, lambda time: f"{time - 24 * HOUR:%F},{time:%F}", "time_col", "valid"),
        ("issued_utc,valid", HOURS, lambda time: f"{time - 3 * HOUR},{time}", "time_col", "valid"),
        ("day,slot_no", HOURS, "%F,%H", "time_col", ["day", "slot_no"]),
    ],
)
def test_an_unclear_time_is_a_question_whose_option_works(header, times, pattern, option, setting):
    lines = table(header, spelt(times, pattern))
    with pytest.raises(ValueError, match=rf"data.csv: Lines? \d.*{option}"):
        read(lines)
    assert_rows(read(lines, **{option: setting}), times)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("%F", "2024-02-30"),
        ("%F", "20/01/2024"),
        ("%d/%m/%Y", "01/20/2024"),
        ("%Y%m%d", "2024120"),
        ("%F", "0224-01-20"),
    ],
)
def test_one_format_is_checked_against_every_row(good, bad):
    cells = spelt(DAYS, good)
    cells[19] = bad
    with pytest.raises(ValueError, match=f"Line 21, column 'date': '{bad}' is not a date"):
        read(table("date", cells))


def local_days(day, zone, freq="h"):
    """Three local days around `day`, and the same as UTC."""
    middle = pd.Timestamp(day)
    local = pd.date_range(middle - 24 * HOUR, middle + 48 * HOUR, freq=freq, tz=zone, inclusive="left")
    return local, local.tz_convert(None)


def numbered(local):
    return pd.Series(1, local).groupby(local.date).cumsum()


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
class TestDaysOfClockChanges:
    def test_settlement_periods(self, day):
        local, utc = local_days(day, LONDON, "30min")
        lines = table("SETTLEMENT_DATE,SETTLEMENT_PERIOD", (f"{t:%d-%b-%Y},{n}" for t, n in numbered(local).items()))
        assert_rows(read(lines, timezone=LONDON), utc)
        with pytest.raises(ValueError, match=r"day of 2[35] hours. Set timezone"):
            read(lines)

    def test_hours_that_are_counted(self, day):
        local, utc = local_days(day, BERLIN)
        assert_rows(
            read(table("Data,Ora", (f"{t:%Y%m%d},{n}" for t, n in numbered(local).items())), timezone=BERLIN),
            utc + HOUR,
        )

    def test_ranges_with_a_zone_on_the_rows_that_need_it(self, day):
        local, utc = local_days(day, BERLIN)
        marks = [f" ({time:%Z})" * (f"{time:%F}" == day and time.hour < 3) for time in local]
        cells = [f"{t:%d/%m/%Y %T}{mark} - {t + HOUR:%d/%m/%Y %T}" for t, mark in zip(local, marks, strict=True)]
        assert_rows(read(table("MTU (CET/CEST)", cells), timezone=BERLIN), utc)

    def test_the_column_that_says_utc_wins(self, day):
        local, utc = local_days(day, BERLIN)
        assert_rows(
            read(table("HourDK,HourUTC", (f"{t:%F %T},{t.tz_convert(None)}" for t in local)), timezone=BERLIN), utc
        )

    def test_a_title_that_says_gmt_is_believed(self, day):
        _, utc = local_days(day, BERLIN)
        assert_rows(read(["lat,zone", "52.5,GMT", "", *table("time", utc)], timezone=BERLIN), utc)

    @pytest.mark.parametrize("pattern", ["%F %R", "%F %R%z", lambda time: f"{time.tz_convert(None)}Z"])
    def test_gas_days_are_days(self, day, pattern):
        days = pd.date_range(pd.Timestamp(day) - 90 * HOUR, periods=9)
        df = read(table("date", spelt(days.tz_localize(BERLIN), pattern)), timezone=BERLIN)
        assert_rows(fill_holes(df), days)


@pytest.mark.parametrize("day", ["2024-03-10", "2024-11-03"])
@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("Hour Ending", lambda start: f"{start:%m/%d/%Y} {start.hour + 1:02}:00" + " DST" * start.fold),
        ("Date,Hour Ending", lambda start: f"{start:%F},{start.hour + 1:02}" + "X" * start.fold),
        ("Datetime", lambda start: start.tz_localize(None) + HOUR),
    ],
)
def test_hours_that_are_stamped_with_their_end(day, header, pattern):
    local, utc = local_days(day, CHICAGO)
    assert_rows(read(table(header, spelt(local, pattern)), timezone=CHICAGO, dayfirst=False), utc + HOUR)


@pytest.mark.parametrize("cell", ["", "42"])
def test_a_row_for_the_skipped_hour_is_dropped_and_reported(cell):
    lines = ["time,y", "2031-03-30 00:00,0", "2031-03-30 01:00,1", f"2031-03-30 02:00,{cell}", "2031-03-30 03:00,2"]
    with pytest.warns(UserWarning, match="Dropped line 4: 2031-03-30 02:00:00 does not exist in Europe/Berlin"):
        assert_rows(read(lines, timezone=BERLIN), pd.date_range("2031-03-29 23:00", periods=3, freq="h"))


def test_the_time_of_sunrise_is_a_covariate():
    lines = ["date,shop,sunrise,y"] + [f"{day:%F},{shop},0{7 + n}:30,1" for day in DAYS for n, shop in enumerate("ab")]
    df = read(lines)
    assert list(df["ds"]) == [*DAYS, *DAYS] and df.groupby("unique_id")["sunrise"].mean().tolist() == [7.5, 8.5]


def test_files_on_different_clocks_need_the_zone():
    read(table("time", spelt(HOURS, "%FT%RZ")), name="utc.csv")
    read(["time,x", *(f"{time + HOUR},{n}" for n, time in enumerate(HOURS))], None, name="local.csv")
    with pytest.raises(ValueError, match="local.csv: Line 2.*no UTC offset.*timezone"):
        read_series(["utc.csv", "local.csv"])
    df = read_series(["utc.csv", "local.csv"], timezone=BERLIN)
    assert list(df["ds"]) == list(HOURS) and df["x"].equals(df["y"])


def test_last_trading_days_are_month_ends():
    days = [day - pd.offsets.BDay(day.month == 3) for day in pd.date_range("2023-01-01", periods=18, freq="BME")]
    assert_rows(fill_holes(read(table("date", days))), pd.date_range("2023-01-01", periods=18, freq="ME"))


@pytest.mark.parametrize(("first", "days_ahead"), [(1, 0), (6, 0), (23, 1)], ids=["a meter", "gas days", "EFA days"])
def test_days_that_run_past_midnight_under_one_date(first, days_ahead):
    times = HOURS + first * HOUR
    cells = [f"{time + (24 * days_ahead - first) * HOUR:%F},{time:%R}" for time in times]
    with pytest.warns(UserWarning, match=f"start at {first:02}:00 and run on"):
        assert_rows(read(table("date,time", cells)), times)


@pytest.mark.parametrize("cells", [["2024,11", "2024,12", "2024,1", "2025,2"], ["2024,51", "2024,52", "2024,1"]])
def test_a_year_that_is_not_the_calendars_is_refused(cells):
    with pytest.raises(ValueError, match="Line 4.*follows the end of that year"):
        read(table("year,month" if cells[0].endswith("11") else "year,week", cells))


SUMMER = pd.date_range("2024-07-01", periods=30, freq="h")


@pytest.mark.parametrize("top", [["Date/Time (LST),y"], ["Hours are Central Standard Time", "time,y"]])
def test_standard_time_all_year(top):
    assert_rows(read([*top, *table("", SUMMER)[1:]], timezone=CHICAGO), SUMMER + 6 * HOUR)


def test_a_winter_name_in_summer_is_the_wall_clock_and_says_so():
    with pytest.warns(UserWarning, match="says CST.*standard time"):
        assert_rows(read(table("Time (CST)", SUMMER), timezone=CHICAGO), SUMMER + 5 * HOUR)


def test_a_title_does_not_speak_for_a_local_column():
    lines = ["Times in UTC", *table("time,local_time", (f"{time},{time + 2 * HOUR}" for time in SUMMER))]
    assert_rows(read(lines, time_col="local_time", timezone=BERLIN), SUMMER)


def test_titles_with_different_offsets_need_the_zone():
    read(["Times in UTC+1", *table("time", SUMMER + HOUR)], name="a.csv")
    read(["Times in UTC+2", "time,x", *table("", SUMMER + 2 * HOUR)[1:]], None, name="b.csv")
    with pytest.raises(Question, match="different offsets"):
        read_series(["a.csv", "b.csv"])
    assert list(read_series(["a.csv", "b.csv"], timezone=BERLIN)["ds"]) == list(SUMMER)


@pytest.mark.parametrize("zone", ["%z", " %Z"])
def test_a_zone_in_the_users_format_is_applied_once(zone):
    for times, expected in ((HOURS, HOURS - HOUR), (DAYS, DAYS)):
        lines = table("time", times.tz_localize(BERLIN).strftime(f"%d|%m|%Y %H:%M{zone}"))
        assert_rows(read(lines, time_format=f"%d|%m|%Y %H:%M{zone}", timezone=BERLIN, separator=","), expected)


def test_local_days_and_a_lone_hour_follow_the_zone():
    assert_rows(read(table("time", spelt(DAYS - HOUR, "%FT%RZ")), timezone=BERLIN), DAYS)
    assert_rows(read(table("time", HOURS[5:6]), timezone=BERLIN), HOURS[4:5])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("date,y,hours", lambda n: f"{DAYS[n]:%F},{n},{8 + n}"),
        ("date,y,hour", lambda n: f"{DAYS[n]:%F},{n},{8 + n}"),
        ("date,y,users_to_date", lambda n: f"{DAYS[n]:%F},{n},{30_000 + n}"),
        ("date,y,sales_last_week", lambda n: f"{DAYS[n]:%F},{n},{150_000_000 + 999 * n}"),
        ("year,month,day,y,min", lambda n: f"{DAYS[n]:%Y,%m,%d},{n},{5 + n}"),
        ("year,month,day,hour,y,min", lambda n: f"{DAYS[n]:%Y,%m,%d},0,{n},{5 + n}"),
    ],
)
def test_a_covariate_is_not_taken_for_the_time(header, row):
    df = read([header, row(0), row(1)])
    assert list(df["ds"]) == list(DAYS[:2]) and header.split(",")[-1] in df


def test_the_target_and_a_counter_keep_their_parts():
    people = ["population,year", "300000000,2000", "302000000,2001", "304000000,2002"]
    assert read(people, "population")["ds"].dt.year.tolist() == [2000, 2001, 2002]
    assert read(["ds,year,month,y", "1,2024,1,5", "2,2024,2,6"])["ds"].tolist() == [1, 2]
    station = ["# STN,YYYYMMDD,HH,T", *(f"260,{time:%Y%m%d},{time.hour},200" for time in HOURS)]
    assert list(read(station, "T")["ds"]) == list(HOURS)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (table("time", [f"{time:%d.%m.%Y %R}" + "+01:00" * (time == HOURS[1]) for time in HOURS]), {}, "no UTC offset"),
        (["date,y", "Tue 2024-01-01,1"], {}, "not on that weekday"),
        (["date,period,y", *(f"2024-03-31,{n},1" for n in range(1, 49))], {"timezone": LONDON}, "lies beyond"),
        (table("time", [f"2024-10-27 0{hour}:00" for hour in (2, 5, 1, 4, 2, 3, 0)]), {"timezone": BERLIN}, "shuffled"),
        (["date;y", "2024-01-01;1 €", "2024-01-02;2 €", "2O24-01-03;3 €"], {}, "Line 4.*not a date"),
        (["date;y", "2O24-01-01;1 €", "2024-01-02;2 €", "2024-01-03;3 €"], {}, "Line 2.*not a date"),
    ],
)
def test_times_that_cannot_be_right(lines, options, message):
    with pytest.raises(ValueError, match=message):
        read(lines, **options)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d.%m.%Y", "%Y-%m-%d 06:00"])
@pytest.mark.parametrize("order", [1, -1])
def test_dates_whose_day_and_month_a_spreadsheet_swapped_are_refused(pattern, order):
    year = pd.date_range("2023-01-01", periods=365)[::order]
    swapped = [day.replace(month=day.day, day=day.month) if day.day <= 12 else day for day in year]
    with pytest.raises(ValueError, match=r"Line \d+, column 'date'.* day and month swapped"):
        read(table("date", spelt(swapped, pattern)))
    assert len(read(table("date", sorted(spelt(year, pattern))))) == 365  # sorted as text, which harms nothing


def test_seasons_of_two_years_are_not_taken_for_months():
    with pytest.raises(ValueError, match="'2001-02' seems to be a season"):
        read(table("date", [f"{year}-{year - 1999:02}" for year in range(2001, 2010)]))


def test_months_that_became_days_of_january_are_refused_and_can_be_read():
    lines = table("date", spelt(MONTHS, "%Y-%d-%m"))
    with pytest.raises(ValueError, match="'2021-01-02' seems to have its day and month swapped"):
        read(lines)
    assert_rows(read(lines, time_format="%Y-%d-%m"), MONTHS)


def test_a_single_swapped_day_is_refused():
    days = [*pd.date_range("2023-10-14", "2023-10-31"), pd.Timestamp("2023-01-11")]
    with pytest.raises(ValueError, match="'2023-01-11' seems to have its day and month swapped"):
        read(table("date", spelt(days, "%Y-%m-%d")))
