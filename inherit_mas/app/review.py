"""The job that reviews a user's own plan."""

from dataclasses import replace

from inherit_mas.app.job import Job
from inherit_mas.core.settings import Settings
from inherit_mas.extensions.review.environment import PlanReview


def review_job(review: PlanReview, settings: Settings) -> Job:
    # A role that makes no call takes the judge's model, so that no weights are fetched for it.
    judge, meta = settings.model_for("judge"), settings.model_for("meta" if review.revise else "judge")
    job = Job.of(review, review.tasks(), settings.model_copy(update={"model": judge, "meta_model": meta}))
    return replace(job, method=review.solve, settings=job.settings.model_copy(update={"method": "review"}))
