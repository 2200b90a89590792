import { useNavigate } from "react-router";
import { useWorkers } from "../../api/queries";
import { once, useWrite } from "../../api/writes";
import type { Form } from "../../lib/drafts";
import { Field } from "../../ui/inputs";
import { Failure } from "../../ui/states";
import { HandOver } from "../../ui/TeamField";
import { defaultName, isSavedModel, type Fields } from "./form";
import { Options } from "./Options";
import { SourceFields } from "./SourceFields";
import { submit } from "./submission";

const DEVICES = { auto: "Automatic", cpu: "CPU", cuda: "GPU", meta: "Without weights" };

export function SubmitForm({ form }: { form: Form<Fields> }) {
  const navigate = useNavigate();
  const { values, text, subject } = form;
  const sending = useWrite(() => submit(form), { subject });
  const hasBareWorker = useWorkers().data?.items.some(({ isolation }) => isolation === "none");
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        sending.send(undefined, (job) => void navigate(`/jobs/${job}`));
      }}
    >
      <fieldset className="stack" disabled={sending.isPending}>
        <SourceFields form={form} />
        <div className="grid">
          <Field label="Name" hint="A name that exists gets a new version.">
            <input
              {...text("name")}
              placeholder={defaultName(values)}
              required={!defaultName(values)}
              pattern="[a-z0-9][a-z0-9._\-]*"
              title="Lower-case letters, digits, '.', '_' and '-'"
              spellCheck={false}
            />
          </Field>
          <Field label="Device">
            <select {...text("device")}>
              {Object.entries({ [values.device]: values.device, ...DEVICES })
                .sort(([one], [other]) => one.localeCompare(other))
                .map(([value, label]) => (
                  <option key={value} value={value}>
                    {label}
                  </option>
                ))}
            </select>
          </Field>
        </div>
        <Field
          label="Inputs"
          hint="One a line. Leave it empty to use the source’s own. A pickled module has none."
        >
          <textarea
            {...text("inputs")}
            className="mono"
            rows={2}
            placeholder={"1x3x224x224\nids=1x16:int64"}
            spellCheck={false}
          />
        </Field>
        {isSavedModel(values) && (hasBareWorker || values.trust) && (
          <label className="row">
            <input {...form.checkbox("trust")} />
            Trust this model: it can run code, on a worker that does not isolate it
          </label>
        )}
        <Options form={form} />
        {values.team.trim() && <HandOver from="" to={values.team} />}
        <Failure error={sending.error} />
        <div>
          <button className="primary" onClick={once()}>
            {sending.isPending ? "Sending…" : "Submit"}
          </button>
        </div>
      </fieldset>
    </form>
  );
}
