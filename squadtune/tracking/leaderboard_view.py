"""A sweep's saved view, as MLflow's own Views menu stores it. A link cannot choose columns in any other way."""

import json
from typing import Any

from squadtune.search.designs import design_of
from squadtune.search.records import SweepSpec
from squadtune.tracking.runs import settings_logged_as_metrics

SWEEP_TAG = "squadtune.sweep"
_SECTION = "search"
# In pixels. These cannot be hidden, so they are cut down to the trial's number and to the icon of its status.
_FIXED_COLUMN_WIDTHS = {"attributes.`Run Name`": 130, "runDateAndNestInfo": 48}


def _chart(name: str, kind: str, **options: Any) -> dict[str, Any]:
    return {"uuid": name, "type": kind, "metricSectionId": _SECTION, "deleted": False, "isGenerated": False} | options


def _charts(spec: SweepSpec, params: list[str]) -> list[dict[str, Any]]:
    score = spec.objective.name
    curve = f"dev_{score}"
    line = {"metricKey": curve, "selectedMetricKeys": [curve], "scaleType": "linear", "xAxisScaleType": "linear"}
    line_on_epochs = line | {"useGlobalXaxisKey": True, "lineSmoothness": 0, "range": {}}
    return [
        _chart("parallel", "PARALLEL", selectedParams=params, selectedMetrics=[score], showAllRuns=True),
        _chart("curves", "LINE", **line_on_epochs),
    ]


def saved_view(spec: SweepSpec, name: str) -> str:
    params = design_of(spec).param_names
    as_metrics = settings_logged_as_metrics(spec)
    scores = [f"metrics.`{name}`" for name in (*spec.objective.headlines, "epochs")]
    settings = [f"metrics.`set_{name}`" if name in as_metrics else f"params.`{name}`" for name in params]
    # A laptop's screen has room for about five, so the score and the settings come first.
    columns = [scores[0], *settings, *scores[1:], "tags.`state`"]
    widths = _FIXED_COLUMN_WIDTHS | dict.fromkeys(columns, 84) | dict.fromkeys([*settings, "tags.`state`"], 112)
    section = {"uuid": _SECTION, "name": "The search", "display": True, "isReordered": True, "columns": 1}
    state = {
        "searchFilter": f"tags.role = 'search' AND tags.`{SWEEP_TAG}` = '{spec.id}'",
        "orderByKey": columns[0],
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": list(widths),
        "columnWidths": widths,
        "runsHiddenMode": "SHOW_ALL",
        "globalLineChartConfig": {"xAxisKey": "metric", "selectedXAxisMetricKey": "epochs", "lineSmoothness": 0},
        "compareRunSections": [section],
        "compareRunCharts": _charts(spec, params),
    }
    created = round(spec.created * 1000)
    return json.dumps({"name": name, "createdAt": created, "updatedAt": created, "state": json.dumps(state)})
