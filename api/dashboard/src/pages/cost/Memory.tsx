import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { body, http, type Schema, type VersionPath } from "../../api/client";
import { moduleName, whole } from "../../lib/format";
import {
  amountOf,
  BASES,
  fitInWords,
  formatLike,
  OPTIMIZERS,
  sizeOf,
  sizesByLength,
} from "../../lib/memory";
import { choice, useUrl } from "../../lib/url";
import { Field, Segmented, SettledInput } from "../../ui/inputs";
import { Card, Facts, Group } from "../../ui/layout";
import { Loaded, Message, Notice } from "../../ui/states";
import { Badge } from "../../ui/values";
import { PARTS } from "./parts";
import { Timeline } from "./Timeline";

// The slider's notches are powers of two, up to this one.
const TOP_POWER = 12;

interface MemoryProps {
  path: VersionPath;
  profile: Schema<"StoredProfile">;
}

export function Memory({ path, profile }: MemoryProps) {
  const [params, update] = useUrl();
  const optimizers = Object.keys(OPTIMIZERS) as (keyof typeof OPTIMIZERS)[];
  const usual = profile.training_bytes === null ? "inference" : "adamw";
  const step = choice(params, "step", [usual, "inference", ...optimizers]);
  const train = step !== "inference";
  const typed = (key: string) => params.get(key) ?? "";
  const set = (key: string) => (value: string) => update({ [key]: value }, { replace: true });
  const memory = useQuery({
    queryKey: ["memory", path, profile, step, ["batch", "length", "gpus", "fits"].map(typed)],
    queryFn() {
      const query = {
        device: profile.device,
        train,
        optimizer: train ? step : undefined,
        batch: sizeOf("Batch", typed("batch")),
        length: sizeOf("Length", typed("length")),
        gpus: sizeOf("GPUs", typed("gpus")),
        fits: amountOf(typed("fits")),
      };
      const params = { path, query };
      return body(http.GET("/api/v1/models/{name}/versions/{version}/memory", { params }));
    },
    placeholderData: keepPreviousData,
  });
  const isFixed = (name: string) =>
    name !== "gpus" && memory.data?.scales.every((each) => each !== name);
  const size = (name: string, label: string, example: number | null) =>
    example !== null && (
      <Field label={label}>
        <SettledInput
          inputMode="numeric"
          placeholder={String(example)}
          disabled={isFixed(name)}
          value={typed(name)}
          onSettle={set(name)}
        />
      </Field>
    );

  const steps = (
    <Segmented
      label="Step"
      options={{ inference: "Inference", adamw: "Training" }}
      value={train ? "adamw" : "inference"}
      onChange={set("step")}
    />
  );
  return (
    <Card title="Memory" actions={steps}>
      <div className="stack">
        <div className="cost-controls">
          {size("batch", "Batch", profile.batch)}
          {profile.batch !== null && (
            <input
              type="range"
              aria-label="Batch, in powers of two"
              max={TOP_POWER}
              disabled={isFixed("batch")}
              value={Math.round(Math.log2(Math.max(1, Number(typed("batch")) || profile.batch)))}
              onChange={({ target }) => set("batch")(String(2 ** target.valueAsNumber))}
            />
          )}
          {size("length", "Length", profile.length)}
          {size("gpus", "GPUs", 1)}
          {train && (
            <Field label="Optimizer">
              <select value={step} onChange={({ target }) => set("step")(target.value)}>
                {optimizers.map((name) => (
                  <option key={name} value={name}>
                    {OPTIMIZERS[name]}
                  </option>
                ))}
              </select>
            </Field>
          )}
          <Field label="Fits in">
            <SettledInput placeholder="24GiB" value={typed("fits")} onSettle={set("fits")} />
          </Field>
        </div>
        <Loaded query={memory}>
          {(answer) => <Usage answer={answer} bytes={formatLike(typed("fits"))} />}
        </Loaded>
      </div>
    </Card>
  );
}

interface UsageProps {
  answer: Schema<"MemoryAnswer">;
  bytes: ReturnType<typeof formatLike>;
}

function Usage({ answer, bytes }: UsageProps) {
  const { peak, fit, basis, measured_bytes, reserve_bytes } = answer;
  const parts = PARTS.filter(({ key }) => answer.timeline.some((point) => point.parts[key]));
  const isBound = basis === "upper_bound";
  return (
    <>
      {!answer.scales.length && (
        <Notice tone="warn">
          <Message>{answer.holds}</Message>
        </Notice>
      )}
      <div className="cost-usage">
        <Timeline points={answer.timeline} parts={parts} limit={fit?.bytes} bytes={bytes} />
        <div className="stack tight">
          <div>
            <div className="muted small">
              Peak{answer.gpus > 1 && ` on each of ${whole(answer.gpus)} GPUs`}
            </div>
            <div className="row wrap">
              <output className="cost-peak" aria-label="Peak">
                {isBound && "≤ "}
                {bytes(answer.peak_bytes)}
              </output>
              <Badge tone={isBound ? "warn" : undefined}>{BASES[basis]}</Badge>
            </div>
          </div>
          <ul className="cost-parts" aria-label="At the peak">
            {parts.toReversed().map(({ key, name, colour }) => (
              <li key={key}>
                <i style={{ background: colour }} />
                <span className="grow">{name}</span>
                <span className="number">{bytes(peak.parts[key])}</span>
              </li>
            ))}
          </ul>
          <Facts
            of={{
              Reached:
                peak.phase === "optimizer"
                  ? "in the optimizer's update"
                  : `${peak.phase}, at ${peak.kernel} in ${moduleName(peak.module)}`,
              Fits: fit && fitInWords(fit.fits, basis),
              "Kept free": fit && reserve_bytes > 0 && bytes(reserve_bytes),
              "Largest batch": fit?.max_batch != null && whole(fit.max_batch),
              Allocator:
                measured_bytes !== null &&
                bytes(measured_bytes) + (answer.optimizer ? ", with no optimizer" : ""),
            }}
          />
        </div>
      </div>
      {answer.advice.length > 0 && (
        <Group title="It would fit with">
          {answer.advice.map(({ options, peak_bytes }) => (
            <div key={options}>
              <code>{options}</code> <span className="muted small">{bytes(peak_bytes)}</span>
            </div>
          ))}
        </Group>
      )}
      <p className="muted small">
        <Message>
          {[...(answer.scales.length ? [answer.holds] : []), ...answer.notes].join(" ")}
        </Message>
      </p>
      <details>
        <summary>Assumptions, and the sizes that ran</summary>
        <div className="grid">
          <Facts of={answer.assumptions} />
          <Facts of={sizesByLength(answer.measured_sizes)} />
        </div>
      </details>
    </>
  );
}
