"""Visit scores, and the chance of a return as silence lengthens."""

from alembic import op

revision = "0002"
down_revision = "0001"

# journeys.visit is laid out as model.visits.scores.Score, counted from 1.
VIEW = """
CREATE VIEW sojourn.visit_scores AS
SELECT journey_id, customer_id, visits,
       visit[1]::float8 AS p_end_visit, visit[2]::float8 AS p_revisit, visit[3]::float8 AS p_goal_directed,
       last_event_at, model_version
FROM sojourn_store.journeys;

COMMENT ON VIEW sojourn.visit_scores IS 'One row for each journey, as of its last page or click.';
COMMENT ON COLUMN sojourn.visit_scores.journey_id IS 'As in sojourn.journey_scores.';
COMMENT ON COLUMN sojourn.visit_scores.customer_id IS 'The id that the customer is listed under.';
COMMENT ON COLUMN sojourn.visit_scores.visits IS 'Visits so far. 30 minutes of silence ends one.';
COMMENT ON COLUMN sojourn.visit_scores.p_end_visit IS
    'The chance that the visit ends here, in a purchase or in leaving.';
COMMENT ON COLUMN sojourn.visit_scores.p_revisit IS
    'The chance of a return before the journey expires, if the visitor leaves now without buying.';
COMMENT ON COLUMN sojourn.visit_scores.p_goal_directed IS
    'The chance of being one of the visitors who, if they return, return quickly.';
COMMENT ON COLUMN sojourn.visit_scores.last_event_at IS 'The time of the latest event.';
COMMENT ON COLUMN sojourn.visit_scores.model_version IS
    'The model behind these scores. Null before the first.';
"""

# With S(t) the chance that a visitor who left is not back by t, the answer is (S(from) − S(to)) / S(from).
# Inside the 30 minutes the visit may still end in a purchase, which rules a return out. If it goes on, it is
# taken to end soon, with the present chances. Postgres raises on underflow, so exponents have a floor.
FUNCTION = """
CREATE FUNCTION sojourn.p_return(journey_id text, "within" interval, as_of timestamptz DEFAULT now())
RETURNS double precision
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gap CONSTANT float8 := 1800;
    purchased boolean;
    v float8[];
    silence float8;
    horizon float8;
    since float8;
    until float8;
    away_since float8;
    away_until float8;
    waiting float8 := 0;
BEGIN
    SELECT j.purchased, j.visit,
           extract(epoch FROM as_of) - extract(epoch FROM j.last_event_at),
           extract(epoch FROM j.expires_at) - extract(epoch FROM j.last_event_at)
    INTO purchased, v, silence, horizon
    FROM sojourn_store.journeys j WHERE j.journey_id = p_return.journey_id COLLATE "C";
    IF v IS NULL THEN
        RETURN NULL;
    END IF;
    since := greatest(silence - gap, 0);
    until := least(silence + extract(epoch FROM "within")::float8, horizon) - gap;
    IF purchased OR until <= since THEN
        RETURN 0;
    END IF;

    away_since := v[3] * exp(greatest(-v[8] * ln(1 + since / v[9]), -200))
        + (1 - v[3]) * exp(greatest(-v[10] * ln(1 + since / v[11]), -200));
    away_until := v[3] * exp(greatest(-v[8] * ln(1 + until / v[9]), -200))
        + (1 - v[3]) * exp(greatest(-v[10] * ln(1 + until / v[11]), -200));
    IF silence < gap THEN
        waiting := (exp(greatest(-v[7] * greatest(silence, 0), -200)) - exp(greatest(-v[7] * gap, -200)))
            / (1 - exp(greatest(-v[7] * gap, -200)));
    END IF;
    RETURN v[6] * (away_since - away_until) / (1 - v[6] + v[6] * away_since)
        * (1 - v[5]) * (v[1] + (1 - v[1]) * waiting)
        / (v[1] * (1 - v[5]) + (1 - v[1] * (1 - v[5])) * waiting);
END $$;
COMMENT ON FUNCTION sojourn.p_return IS
    'The chance of a new visit to the journey within the interval after as_of, given silence until as_of.'
    ' 0 after a purchase. Null before the first model, and for an unknown journey.';
"""


def upgrade() -> None:
    op.execute(VIEW)
    op.execute(FUNCTION)
