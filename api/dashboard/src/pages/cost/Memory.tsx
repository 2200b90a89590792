import { keepPreviousData } from "@tanstack/react-query";
import { api, type Schema, type VersionPath } from "../../api/client";
import { bytes, moduleName, whole } from "../../lib/format";
import { choice, useUrl } from "../../lib/url";
import { Field, Segmented, SettledInput } from "../../ui/inputs";
import { Card, Facts } from "../../ui/layout";
import { Loaded, Notice } from "../../ui/states";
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
  const step = choice(
    params,
    "step",
    profile.training_bytes === null ? ["inference", "adamw", "sgd"] : ["adamw", "sgd", "inference"],
  );
  const typed = (key: string) => params.get(key) ?? "";
  const number = (key: string) => Number(typed(key)) || undefined;
  const set = (key: string) => (value: string) => update({ [key]: value }, { replace: true });
  const query = {
    device: profile.device,
    train: step !== "inference",
    optimizer: step === "inference" ? undefined : step,
    batch: number("batch"),
    length: number("length"),
    fits: typed("fits") || undefined,
  };
  const memory = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/memory",
    { params: { path, query } },
    { placeholderData: keepPreviousData },
  );
  const isFixed = (name: "batch" | "length") => memory.data?.scales.includes(name) === false;
  const size = (name: "batch" | "length", label: string) =>
    profile[name] !== null && (
      <Field label={label}>
        <SettledInput
          type="number"
          min={1}
          placeholder={String(profile[name])}
          disabled={isFixed(name)}
          value={typed(name)}
          onSettle={set(name)}
        />
      </Field>
    );

  const steps = (
    <Segmented
      label="Step"
      options={{ inference: "Inference", adamw: "Train, AdamW", sgd: "Train, SGD" }}
      value={step}
      onChange={set("step")}
    />
  );
  return (
    <Card title="Memory" actions={steps}>
      <div className="stack">
        <div className="cost-controls">
          {size("batch", "Batch")}
          {profile.batch !== null && (
            <input
              type="range"
              aria-label="Batch, in powers of two"
              max={TOP_POWER}
              disabled={isFixed("batch")}
              value={Math.round(Math.log2(Math.max(1, query.batch ?? profile.batch)))}
              onChange={({ target }) => set("batch")(String(2 ** target.valueAsNumber))}
            />
          )}
          {size("length", "Length")}
          <Field label="Fits in">
            <SettledInput placeholder="24GiB" value={typed("fits")} onSettle={set("fits")} />
          </Field>
        </div>
        <Loaded query={memory}>{(answer) => <Usage answer={answer} />}</Loaded>
      </div>
    </Card>
  );
}

function Usage({ answer }: { answer: Schema<"MemoryAnswer"> }) {
  const { peak, fit, measured_bytes } = answer;
  const parts = PARTS.filter(({ key }) => answer.timeline.some((point) => point.parts[key]));
  return (
    <>
      {!answer.scales.length && <Notice tone="warn">{answer.holds}</Notice>}
      <div className="cost-usage">
        <Timeline points={answer.timeline} parts={parts} limit={fit?.bytes} />
        <div className="stack tight">
          <div>
            <div className="muted small">Peak</div>
            <output className="cost-peak" aria-label="Peak">
              {bytes(answer.peak_bytes)}
            </output>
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
              Fits: fit && (fit.fits ? "yes" : "no"),
              "Largest batch": fit?.max_batch != null && whole(fit.max_batch),
              Measured:
                measured_bytes !== null &&
                bytes(measured_bytes) + (answer.optimizer ? ", with no optimizer" : ""),
            }}
          />
        </div>
      </div>
      <p className="muted small">
        {[...(answer.scales.length ? [answer.holds] : []), ...answer.notes].join(" ")}
      </p>
    </>
  );
}
