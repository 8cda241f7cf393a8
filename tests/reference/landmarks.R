# Writes landmarks.csv. Run it from this folder.
library(survival)
lungs <- read.csv("../../pymc_recurrent/data/tables/bosms3.csv")
lungs$to <- factor(sub(".*_", "", lungs$event), c("", "bos", "dead"), c("censor", "bos", "dead"))
result <- NULL
for (case in list(list(2, "well"), list(2, "bos"), list(4.5, "well"), list(3, c("well", "bos")))) {
  since <- case[[1]]
  cohort <- lungs$id[lungs$start <= since & since < lungs$stop & lungs$state %in% case[[2]]]
  own <- lungs[lungs$id %in% cohort & lungs$stop > since, ]
  own$start <- pmax(own$start, since)
  fit <- survfit(Surv(start, stop, to) ~ 1, own, id = id, istate = factor(state, c("well", "bos", "dead")))
  at <- summary(fit, times = since + c(0.5, 2, 5))
  result <- rbind(result, data.frame(
    since, given = if (length(case[[2]]) == 1) case[[2]] else "",
    time = at$time, state = rep(fit$states, each = 3),
    estimate = c(at$pstate), se = c(at$std.err), at_risk = c(at$n.risk)
  ))
}
write.csv(result, "landmarks.csv", row.names = FALSE)
cat(R.version.string, "survival", format(packageVersion("survival")), "\n")
