import { Gauge } from "lucide-react";
import type { VersionPath } from "../../api/client";
import { useUrl } from "../../lib/url";
import { Segmented } from "../../ui/inputs";
import { Card } from "../../ui/layout";
import { Empty, Loaded, Message } from "../../ui/states";
import { AddProfile } from "./AddProfile";
import "./cost.css";
import { useProfile } from "./costs";
import { Memory } from "./Memory";
import { Slowest } from "./Slowest";

export default function Cost({ path }: { path: VersionPath }) {
  const [, update] = useUrl();
  const { profiles, profile } = useProfile(path);
  return (
    <Loaded query={profiles}>
      {({ items, has_source }) => {
        const add = has_source && <AddProfile path={path} />;
        if (!profile)
          return (
            <Card>
              <Empty title="No profile yet" icon={Gauge} action={add}>
                A profile gives the memory at many sizes, and the time of each layer.{" "}
                {!has_source && (
                  <Message>
                    To add one to a published version, run `catalog publish SOURCE --profile
                    --if-changed`.
                  </Message>
                )}
              </Empty>
            </Card>
          );
        return (
          <>
            <div className="row cost-bar">
              <Segmented
                label="Device"
                options={Object.fromEntries(
                  items.map(({ device }) => [device, device === "meta" ? "No weights" : device]),
                )}
                value={profile.device}
                onChange={(device) => update({ device })}
              />
              <span className="muted small grow">
                torch {profile.torch_version}
                {profile.autocast && `, autocast to ${profile.autocast}`}
              </span>
              {add}
            </div>
            <Memory key={profile.device} path={path} profile={profile} />
            <Slowest path={path} profile={profile} />
          </>
        );
      }}
    </Loaded>
  );
}
